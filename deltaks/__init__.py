"""Hybrid-quality gaps, forces and stresses of perovskites at the cost of PBE."""

from deltaks.lazy import exports

# Imported on first use: these need PySCF and torch.
_HOME = {"KRKS": "mean_field.krks", "KUKS": "mean_field.kuks", "build_cell": "settings"}
__all__ = list(_HOME)
__getattr__ = exports(__name__, _HOME)
