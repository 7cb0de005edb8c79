"""Hybrid-quality gaps, forces and stresses of halide perovskites at the cost of PBE."""
