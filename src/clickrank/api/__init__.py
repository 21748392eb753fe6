"""The Python API: `clickrank.train`, `clickrank.load`, and what they return."""
