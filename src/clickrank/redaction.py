"""Keeps credentials out of everything that is stored or printed."""

import re
from typing import Any

_SECRET_NAME = r"secret|password|passwd|token|credential|(?:access|account|private|api)[._-]?key|\bsas\b|\bsig\b"
_USER_INFO = re.compile(r"(?<=://)[^/\s:@]+:(?!\d+/)[^\s@]+@")
_ASSIGNMENT = re.compile(rf"((?:{_SECRET_NAME})[\w.-]*=)[^&\s]+", re.IGNORECASE)


def redact(text: str) -> str:
    return _ASSIGNMENT.sub(r"\1***", _USER_INFO.sub("", text))


def redact_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A config as it may be stored: no credentials in URIs, and no secret Spark settings."""
    spark = {
        name: "***" if re.search(_SECRET_NAME, name, re.IGNORECASE) else value
        for name, value in settings["spark"].items()
    }
    return _redact_strings({**settings, "spark": spark})


def _redact_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_strings(item) for item in value]
    return redact(value) if isinstance(value, str) else value
