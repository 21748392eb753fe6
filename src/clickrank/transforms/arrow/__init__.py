"""Joins small tables and evaluates simple expressions inside the tasks, with the results that Spark SQL gives.

Passing a column through the JVM costs about as much as the fit, and starting the JVM more than a small job.
"""


class NeedsSpark(Exception):
    """An expression or a join is not of a simple kind. Spark computes it, or says what is wrong with it."""
