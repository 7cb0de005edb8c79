"""From a converged density: atomic moments, vacuum levels, and fields on the mesh of the user's cell."""
