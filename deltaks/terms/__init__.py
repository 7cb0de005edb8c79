"""The terms of the total energy, a module each."""
