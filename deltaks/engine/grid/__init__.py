"""Real-space meshes, and what is summed on them: the density, potentials and exact exchange."""
