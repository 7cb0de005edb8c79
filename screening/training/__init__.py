"""How the shipped models are made from the public tables."""
