"""Solvers. They see a function that returns sums, and know nothing of the data."""
