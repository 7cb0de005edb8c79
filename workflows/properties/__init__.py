"""Properties of one structure: one SCF, bands, density of states, relaxation and equation of state."""
