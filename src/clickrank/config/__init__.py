"""The config file: its schema, and how it is read."""

from clickrank.config.loading import load_config
from clickrank.config.schema import Config

__all__ = ["Config", "load_config"]
