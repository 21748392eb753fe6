"""Fills the pages' templates. Everything that a page needs is written into it."""

import json
from functools import cache, partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from clickrank.reporting.wording import number

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    loader = FunctionLoader(partial(_text_of, __package__))
    environment = Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.filters |= {"number": number, "json": json.dumps}
    environment.globals |= {"own_file": partial(_text_of, __package__), "package_file": _text_of}
    return environment


@cache
def _text_of(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")
