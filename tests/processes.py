"""Looks at processes that may end at any moment."""

from contextlib import suppress

import psutil


def command_lines(processes):
    """Of those that are still running."""
    found = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # A zombie raises a kind of this.
            found[process] = process.cmdline()
    return found
