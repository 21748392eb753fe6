"""The command line. It imports the heavy libraries only once a command's config has been accepted."""

from clickrank.cli import backtest, export  # noqa: F401 - they add their commands.
from clickrank.cli.commands import main
from clickrank.cli.init import command  # noqa: F401 - it adds its command.

__all__ = ["main"]
