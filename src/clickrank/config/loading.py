"""Reads a TOML file, applies the `--set` overrides, and validates the result."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from clickrank.config.schema import Config, Section, section_in
from clickrank.config.uris import relative_to_config
from clickrank.errors import ConfigError, suggestion
from clickrank.messages.redaction import redact

_PATH_KEYS = {"output", "work", "path", "suite"}
_KEYED_BY_COLUMN = {"derive", "multi", "columns", "on"}


def load_config(file: str | os.PathLike[str] | None, overrides: Iterable[str] = ()) -> Config:
    source = str(file or "the config (no file was given with -c)")
    return config_of(read_settings(Path(file)) if file else {}, overrides, os.path.dirname(file or ""), source)


def config_of(settings: dict[str, Any], overrides: Iterable[str], base: str, source: str) -> Config:
    """Relative paths start from the folder `base`, and errors name `source`. It changes `settings`."""
    for override in overrides:
        _apply(settings, override, base)
    if isinstance(settings.get("spark"), dict):
        settings["spark"] = _dotted(settings["spark"])
    try:
        return Config.model_validate(settings, context={"base": base})
    except ValidationError as error:
        raise ConfigError(redact("\n  ".join([f"In {source}:", *_problems(error)])), "config") from None


def read_settings(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.", "config") from None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid UTF-8 TOML: {error}.", "config") from None


def _apply(settings: dict[str, Any], override: str, base: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise ConfigError(redact(f"--set {override}: write it as key=value, like model.l2=0.01."), "config")
    value = _toml_or_text(text)
    *tables, name = key.replace('"', "").split(".")
    if tables[:1] == ["spark"]:
        tables, name = ["spark"], ".".join([*tables[1:], name])
    table: Any = settings
    try:
        for step in tables:
            table = table[int(step)] if isinstance(table, list) else table.setdefault(step, {})
        table[name] = value if _KEYED_BY_COLUMN & set(tables) else _from_working_folder(name, value, base)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise ConfigError(f"--set {key}: {'.'.join(tables)} is not a table of the config.", "config") from None


def _toml_or_text(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _from_working_folder(key: str, value: Any, base: str) -> Any:
    if isinstance(value, dict) and key not in _KEYED_BY_COLUMN:
        return {name: _from_working_folder(name, item, base) for name, item in value.items()}
    if isinstance(value, list):
        return [_from_working_folder(key, item, base) for item in value]
    return relative_to_config(str(value), base) if key in _PATH_KEYS else value


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns Spark's keys in full, whether or not they were quoted or began with `spark.`."""
    flat = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat.update(_dotted(value, f"{prefix}{name}."))
        else:
            flat["spark." + (prefix + name).removeprefix("spark.")] = value
    return flat


def _problems(error: ValidationError) -> list[str]:
    """Returns one message for each wrong key."""
    by_key: dict[str, str] = {}
    # A misspelled key also makes the right one go missing, so it is named first.
    for problem in sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"):
        key, _ = _locate(problem["loc"])
        by_key.setdefault(key, _explain(problem))
    return list(by_key.values())


def _locate(steps: tuple[int | str, ...]) -> tuple[str, type[Section]]:
    """The dotted key that a validation error is about, and the section that holds it."""
    section: type[Section] = Config
    names = []
    for step in (step for step in steps if isinstance(step, str)):
        names.append(step)
        field = section.model_fields.get(step)
        if field is None:
            break
        if not (inner := section_in(field.annotation)):
            break
        section = inner
    return ".".join(names), section


def _explain(problem: Any) -> str:
    key, section = _locate(problem["loc"])
    name = key.rpartition(".")[2]
    if problem["type"] == "extra_forbidden":
        return f"unknown key `{key}`. {_nearest_key(name, section)}"
    if problem["type"] == "value_error":
        return f"`{key}`: {problem['ctx']['error']}." if key else f"{problem['ctx']['error']}."
    field = section.model_fields.get(name)
    meaning = " ".join(field.description.split()) if field and field.description else ""
    if problem["type"] == "missing":
        return f"`{key}` is missing. {meaning}"
    if key == "model.l2":
        return f"`{key}` cannot be {problem['input']!r}. {meaning} No number may be negative."
    return f"`{key}` cannot be {problem['input']!r}. {problem['msg']}. {meaning}"


def _nearest_key(name: str, section: type[Section]) -> str:
    """Suggests the same key in another table, or else a similar key in this one."""
    for table, field in Config.model_fields.items():
        if name in getattr(field.annotation, "model_fields", ()):
            return f"Did you mean '{table}.{name}'?"
    return suggestion(name, section.model_fields)
