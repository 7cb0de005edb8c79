"""Hybrid-quality gaps, forces and stresses of halide perovskites at the cost of PBE."""

from importlib import import_module
from typing import Any

_LAZY = {"KRKS": "deltaks.krks", "build_cell": "deltaks.settings"}  # these import PySCF and torch
__all__ = list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'deltaks' has no attribute '{name}'")
    return getattr(import_module(_LAZY[name]), name)
