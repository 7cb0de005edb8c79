"""The periodic cell: its geometry, pairs of atoms, k-points and symmetry."""
