"""Campaigns: screen, compute the most promising candidates with Δ-KS, refit, and repeat."""
