"""Checks on a log, before any fitting. This is the only package that imports Great Expectations."""
