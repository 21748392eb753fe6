"""A suite is a module here whose `contests(options)` yields Contests. Its docstring heads its tables."""
