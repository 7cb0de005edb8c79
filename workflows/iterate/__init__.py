"""`deltaks iterate`: sample, label, fit and test a Δ-model until it stops improving."""
