"""The learned functional. It knows nothing of PySCF, ASE or the command line."""
