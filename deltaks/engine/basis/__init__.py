"""Atom-centred functions: each element's basis and potential, and the integrals between two atoms."""
