"""The engine as PySCF's mean-field objects."""
