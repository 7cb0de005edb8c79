"""HSE06 labels, and fitting and testing a Δ-model on them."""
