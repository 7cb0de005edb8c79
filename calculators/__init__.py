"""The ASE calculator."""

from deltaks.calculators.calculator import DeltaKS

__all__ = ["DeltaKS"]
