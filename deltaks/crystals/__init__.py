"""Idealised crystals, made from their ions."""
