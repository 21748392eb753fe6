"""A run's `report.html`."""

from html import escape
from typing import Any


def render_report(manifest: dict[str, Any], details: dict[str, Any]) -> str:
    findings = "".join(f"<li>{escape(finding['message'])}</li>" for finding in manifest["findings"])
    return (
        f"<!doctype html><meta charset='utf-8'><h1>Run {manifest['run']}: {manifest['status']}</h1><ul>{findings}</ul>"
    )
