"""Writes a model as a SQL query over a table of candidates."""
