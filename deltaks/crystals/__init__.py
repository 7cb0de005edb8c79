"""Idealised halide crystals, made from their ions."""
