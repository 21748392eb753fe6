"""Ranks on any engine: given candidates, and a whole catalogue."""
