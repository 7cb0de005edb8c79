"""Integrals, meshes and the SCF. Units and conventions are in docs/methods/conventions.md."""
