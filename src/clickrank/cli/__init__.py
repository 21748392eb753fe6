"""The command line. It imports the heavy libraries only once a command's config has been accepted."""

from clickrank.cli import compare, init  # noqa: F401 - each adds its command.
from clickrank.cli.commands import main

__all__ = ["main"]
