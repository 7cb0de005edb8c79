"""What users run: the command line, and the jobs and figures behind it."""

from deltaks.lazy import exports

# Imported on first use, so that the command line starts quickly.
_HOME = {
    "bands": "properties.band_structure",
    "build": "building",
    "cubes": "properties.cubes",
    "dos": "properties.density_of_states",
    "eos": "properties.equation_of_state",
    "gap_statistics": "properties.single_points",
    "orderings": "building",
    "relax": "properties.relaxation",
    "single_point": "properties.single_points",
}
__all__ = list(_HOME)
__getattr__ = exports(__name__, _HOME)
