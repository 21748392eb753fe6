"""Makes a `Config` of what a Python program gives: a path, a dictionary or a `Config`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from clickrank.config import Config
from clickrank.config.loading import config_of, read_settings
from clickrank.config.schema import FRAME_PATH
from clickrank.errors import ConfigError

ConfigLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config


def as_config(given: ConfigLike, overrides: Iterable[str] = (), needs_log: bool = True) -> Config:
    """Unless it `needs_log`, the config need not say where the log is."""
    overrides, base, source = list(overrides), "", "the config"
    if isinstance(given, Config) and not overrides:
        return given
    if isinstance(given, Config):
        settings = given.model_dump(exclude_unset=True)
    elif isinstance(given, Mapping):
        settings = _plain(given)
    elif isinstance(given, str | os.PathLike):
        settings, base, source = read_settings(Path(given)), os.path.dirname(given), str(given)
    else:
        raise ConfigError(f"The config must be a path, a dict or a Config, and is a {type(given).__name__}.", "config")
    if not needs_log and isinstance(log := settings.setdefault("log", {}), dict) and not log.get("table"):
        log["path"] = log.get("path") or FRAME_PATH
    return config_of(settings, overrides, base, source)


def without_log(config: Config) -> Config:
    """Drops what the config says about where the log is."""
    return config.model_copy(update={"log": config.log.model_copy(update={"path": [FRAME_PATH], "table": None})})


def _plain(value: Any) -> Any:
    """Returns a copy with the types that TOML has, which overrides may change without touching the caller's."""
    if isinstance(value, Mapping):
        return {name: _plain(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
