"""What users run: the command line, and the jobs and figures behind it."""

from deltaks.lazy import exports

# Imported on first use, so that the command line starts quickly.
_HOME = {
    "bands": "band_structure",
    "build": "building",
    "dos": "density_of_states",
    "eos": "equation_of_state",
    "gap_statistics": "single_points",
    "orderings": "building",
    "relax": "relaxation",
    "single_point": "single_points",
}
__all__ = list(_HOME)
__getattr__ = exports(__name__, _HOME)
