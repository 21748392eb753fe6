"""Fits weights to encoded rows, on any engine."""
