"""Lists other ways to write a key, for the key rules that a query or a graph cannot carry out itself.

Each spelling is put through `cells.key_text`, and is kept only if the model takes it for that key.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells

SPELLINGS = pa.schema({"spelling": pa.string(), "canonical": pa.string()})
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
WHOLE_WITH_ZEROS = "(0|-?[1-9][0-9]*)[.]0+"
EXPONENT_OR_ZERO = "-?[0-9]([.][0-9]+[eE][+-]?|[eE][+-])[0-9]{1,2}|-0[.]0+"
"""A whole number that is written so has its plain digits as its key."""

_WHOLE = "-?[0-9]{1,15}"
_SMALL_OR_LARGE = r"-?(0\.000[0-9]+|[1-9][0-9]{7,14}\.[0-9]+)"
_TIME = r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?: ([0-9:]{8})(?:\.([0-9]+))?)?"


def other_spellings(keys: pa.Array, rules: int, whole_numbers: bool = False) -> pa.Table:
    """With `whole_numbers`, 7 is also spelled as a float."""
    patterns = ["true|false", _SMALL_OR_LARGE, _TIME, *[_WHOLE] * whole_numbers]
    has_others = pc.or_(
        pc.match_substring_regex(keys, f"^({'|'.join(patterns)})$"), pc.invert(pc.string_is_ascii(keys))
    )
    pairs = [(other, key) for key in keys.filter(has_others).to_pylist() for other in sorted({*_guesses(key)} - {key})]
    table = pa.table([[other for other, _ in pairs], [key for _, key in pairs]], schema=SPELLINGS)
    return table.filter(pc.equal(cells.key_texts(table["spelling"], rules), table["canonical"])) if pairs else table


def _guesses(key: str) -> Iterator[str]:
    if key in ("true", "false"):
        yield from (key.title(), key.upper())
    elif re.fullmatch(_WHOLE, key):
        yield f"{key}.0"
    elif re.fullmatch(_SMALL_OR_LARGE, key):
        digits, _, exponent = f"{Decimal(key):e}".partition("e")
        for start, form in product((digits, digits if "." in digits else f"{digits}.0"), ("e{:+03}", "e{}", "E{}")):
            yield start + form.format(int(exponent))
    elif time := re.fullmatch(_TIME, key):
        day, clock, fraction = time[1], time[2] or "00:00:00", time[3] or ""
        fractions = [f".{fraction:0<{length}}".rstrip(".") for length in (range(10) if fraction else (0, 1, 3, 6, 9))]
        yield from map("".join, product([day], " T", [clock], fractions, ("", "Z", "+00", "+00:00")))
    else:
        yield unicodedata.normalize("NFD", key)
