"""Models of what Δ-KS computed, and of measured gaps."""
