"""Fits low-rank interactions on top of a linear model, and chooses their size on the validation rows."""
