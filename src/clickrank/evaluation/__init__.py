"""Measures a model on the rows of a log, wherever they lie."""
