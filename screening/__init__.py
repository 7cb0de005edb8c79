"""Screening of perovskite candidates: predictions with intervals, fits to your own table, and SHAP."""

from importlib import import_module
from typing import Any

# Imported on first use: screening a list needs neither scikit-learn, torch nor shap.
_HOME = {
    "Filters": "selection",
    "Regressor": "regressor",
    "assign": "sites",
    "describe": "descriptors",
    "enumerate_candidates": "enumeration",
    "estimator": "estimators",
    "explain": "explanation",
    "fit": "fitting",
    "parse": "notation",
    "read_table": "tables",
    "screen": "pipeline",
    "screen_structures": "pipeline",
    "select": "selection",
    "write_table": "tables",
}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
