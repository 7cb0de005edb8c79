"""From a converged Hamiltonian: band edges, masses, spin-orbit coupling and orbital character."""
