"""Screening of perovskite candidates: predictions with intervals, fits to your own table, and SHAP."""

from deltaks.lazy import exports

# Imported on first use: screening a list needs neither scikit-learn, torch nor shap.
_HOME = {
    "Filters": "selection",
    "Regressor": "regressor",
    "assign": "chemistry.sites",
    "describe": "descriptor_sets",
    "enumerate_candidates": "enumeration",
    "estimator": "estimators",
    "explain": "explanation",
    "fit": "fitting",
    "parse": "chemistry.notation",
    "read_table": "tables.reading",
    "screen": "pipeline",
    "screen_structures": "pipeline",
    "select": "selection",
    "write_table": "tables.writing",
}
__all__ = list(_HOME)
__getattr__ = exports(__name__, _HOME)
