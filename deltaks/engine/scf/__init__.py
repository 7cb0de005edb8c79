"""The self-consistent field: diagonalising, filling and mixing, and the forces of the solution."""
