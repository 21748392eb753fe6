"""What a cell means, whatever type its file gave it: as a key, a number or a list."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.errors import DataError
from clickrank.numerics.arrays import Array, combine, filled, hash_text, offsets_of, take_rows
from clickrank.numerics.compiled import compiled

KEY_RULES = 2
"""The version of the rules in `key_text`. A model records it, since its weights are found by the hashes of keys."""

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
NO_NUMBER = ["", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "<na>"]
_TRUTHS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_CANONICAL_WORDS = {"": None, "True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
# Ids such as "12e45" have neither a point nor a sign, and are not taken for numbers.
_SCIENTIFIC = r"^-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}$"
_TRAILING_ZEROS = r"(\.\d*[1-9])0+$|\.0+$"
_SPREADSHEET_ID = r"\d\.\d{5}E\+[1-9]\d"
_TIME = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:(\.\d{0,5}[1-9])0*|(\.\d{6})\d+|\.0+)?(?:Z|\+00(?::?00)?)?$"


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def may_hold(texts: pa.Array, characters: str) -> bool:
    """Whether a cell may have one of the characters. Searching the raw bytes is far quicker than searching cells."""
    data = texts.buffers()[2]
    raw = data.to_pybytes() if data else b""
    return any(character.encode()[-1:] in raw for character in characters)


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Dictionary-encodes a column into a code for each row, and the values. Some values may be unused or null."""
    column = whole(column)
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    codes, values = column.indices.cast(pa.int32()), column.dictionary
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    with_null = pa.concat_arrays([values, pa.nulls(1, values.type)]) if codes.null_count else values
    return filled(codes, np.int32(len(values))), with_null


def by_distinct(column: pa.Array | pa.ChunkedArray, convert: Callable[[pa.Array], Array]) -> Array:
    """Converts each distinct value once, and returns the result for each row."""
    codes, values = distinct(column)
    return convert(values).take(codes, axis=-1)


def key_text(values: pa.Array, rules: int = KEY_RULES) -> pa.Array:
    """The canonical string of each value. It is the same for any type that holds the value, and for its usual text.

    "01" is not 1 and "1.10" is not 1.1, since codes and version numbers are written so.
    """
    if rules == 1 or pa.types.is_integer(values.type):
        return _text(values)
    if pa.types.is_floating(values.type):
        floats = np.abs(values.to_numpy(zero_copy_only=False))
        too_large = np.isfinite(floats) & (floats >= 2.0 ** (np.finfo(floats.dtype).nmant + 1))
        if too_large.any():
            raise _rounded_id(values[too_large.argmax()].as_py())
    if pa.types.is_time(values.type):
        return pc.replace_substring_regex(_text(values), _TRAILING_ZEROS, r"\1")
    is_number = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
    texts = _text(values) if is_number else composed(values if is_text(values.type) else _text(values))
    irregular = _may_be_irregular(*_bytes_of(texts))
    if irregular.any():
        given = texts.filter(irregular)
        canonical = _canonical(pc.utf8_trim_whitespace(given), is_exact=is_number)
        if not (canonical := canonical if is_number else _text(canonical)).equals(given):
            texts = pc.replace_with_mask(texts, pa.array(irregular), canonical)
    return texts


def _bytes_of(texts: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a string array."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets or bytes(4), np.int32, len(texts) + 1, 4 * texts.offset)
    return ends.copy(), np.frombuffer(data or b"", np.uint8)


@compiled
def _may_be_irregular(offsets: Array, data: Array) -> Array:
    """Picks out the few cells that the key rules may change, from a few bytes of each. Patterns are far slower."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        first, last = offsets[row], offsets[row + 1] - 1
        if last < first:
            found[row] = True
            continue
        found[row] = min(data[first], data[last]) <= ord(" ") or max(data[first], data[last]) > 127
        if last - first >= 2:
            found[row] |= last - first <= 4 and data[first] in (ord("T"), ord("F"))
            found[row] |= data[last] == ord("0") and data[_before_zeros(data, first, last)] == ord(".")
            found[row] |= last - first >= 18 and data[first + 13] == ord(":")
            if data[first + 1] in (ord("."), ord("e"), ord("E")) or data[first] == ord("-"):
                for place in range(max(first, last - 4), last):
                    found[row] |= data[place] in (ord("e"), ord("E"))
    return found


@compiled
def _before_zeros(data: Array, first: int, last: int) -> int:
    while last > first and data[last] == ord("0"):
        last -= 1
    return last


def _canonical(texts: pa.Array, is_exact: bool) -> pa.Array:
    """Numbers get plain digits. Times lose their trailing zeros, and midnight is its date."""

    def digits(text: str) -> str:
        number = Decimal(text)
        if not is_exact and (abs(number) >= 2**53 or re.fullmatch(_SPREADSHEET_ID, text)):
            raise _rounded_id(text)
        return re.sub(_TRAILING_ZEROS, r"\1", f"{number:f}") if number else "0"

    if may_hold(texts, ".eE"):
        texts = mapped(texts, pc.match_substring_regex(texts, _SCIENTIFIC + r"|^-?[1-9]\d{15,}\.0$|^-0\.0+$"), digits)
        if pc.any(pc.ends_with(texts, "00")).as_py():
            texts = pc.replace_substring_regex(texts, r"^(0|-?[1-9]\d*)\.0+$", r"\1")
    if may_hold(texts, ":"):
        texts = pc.replace_substring_regex(texts, _TIME, r"\1 \2\3\4")
        texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
    return texts


def _rounded_id(value: object) -> DataError:
    return DataError(
        f"{value!r} is used as an id, but it is a floating-point number too large to hold every digit of one, so "
        "different ids may have become equal. Write ids as integers or text from their source on: pandas makes floats "
        'of integers that have nulls unless the dtype is "Int64", and spreadsheets round long numbers.',
        "rounded_id",
    )


def mapped(texts: pa.Array, chosen: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Changes the chosen cells in Python, which is slow for many."""
    chosen = chosen.fill_null(False)
    return pc.replace_with_mask(texts, chosen, pa.array(map(change, texts.filter(chosen).to_pylist()), pa.string()))


def composed(texts: pa.Array) -> pa.Array:
    """Normalizes to Unicode's form NFC. Python does it, so that keys do not depend on the version of pyarrow."""
    texts = texts.cast(pa.string())
    if unicodedata.is_normalized("NFC", str(texts.buffers()[2] or b"", "utf-8", "replace")):
        return texts
    return mapped(texts, pc.invert(pc.string_is_ascii(texts)), lambda text: unicodedata.normalize("NFC", text))


def tidied(texts: pa.Array) -> pa.Array:
    """Normalizes to NFC, and trims white space."""
    return pc.utf8_trim_whitespace(composed(texts))


def _text(values: pa.Array) -> pa.Array:
    """1, 1.0 and "1" agree, and NaN and "" are null. These are the key rules of version 1, so they must not change."""
    if pa.types.is_floating(values.type):
        floats = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        is_whole = (floats == np.floor(floats)) & (np.abs(floats) < 2.0**63)
        wholes = pa.array(np.where(is_whole, floats, 0).astype(np.int64), mask=np.isnan(floats))
        return pc.if_else(is_whole | np.isnan(floats), wholes.cast(pa.string()), values.cast(pa.string()))
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"), safe=False)
    try:
        texts = values.cast(pa.string())
    except pa.ArrowInvalid:  # Binary ids that are not text.
        return pa.array([None if value is None else value.hex() for value in values.to_pylist()], pa.string())
    if pa.types.is_integer(values.type):
        return texts
    if pa.types.is_decimal(values.type):
        texts = pc.replace_substring_regex(texts, _TRAILING_ZEROS, r"\1")
    if pc.any(pc.ends_with(texts, ".0")).as_py():  # pandas writes an integer column with nulls so.
        texts = pc.replace_substring_regex(texts, r"^(0|-?[1-9]\d*)\.0$", r"\1")
    places = pc.index_in(texts, pa.array(list(_CANONICAL_WORDS)))
    if places.null_count < len(texts):
        texts = pc.if_else(places.is_valid(), pa.array(list(_CANONICAL_WORDS.values())).take(places), texts)
    return texts


def key_texts(column: pa.Array | pa.ChunkedArray, rules: int = KEY_RULES) -> pa.Array:
    codes, values = distinct(column)
    return key_text(values, rules).take(codes)


def texts(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Converts cells that are not keys to text. Spaces and the Unicode form are kept, and nothing is refused."""
    return key_texts(column, rules=1)


def key_hashes(column: pa.Array | pa.ChunkedArray, rules: int = KEY_RULES) -> Array:
    return by_distinct(column, lambda values: hash_text(key_text(values, rules)))


def ranks(column: pa.Array | pa.ChunkedArray) -> Array:
    """Returns a sort key for each id. Numbers come first, by size, even if written as text; then text; then null."""

    def order(values: pa.Array) -> Array:
        texts = _text(values)
        sizes = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None).cast(pa.float64())
        by = pa.table({"size": sizes, "text": texts})  # Long ids can have one float, but not one text.
        return np.argsort(pc.sort_indices(by, [("size", "ascending"), ("text", "ascending")]).to_numpy())

    if pa.types.is_integer(column.type) and not column.null_count:
        return whole(column).to_numpy()
    return by_distinct(column, order)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Decodes a dictionary column, whose whole dictionary would otherwise be copied with even a few rows."""
    column = whole(column)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenates tables with the same columns. A column whose type differs between them becomes text."""
    columns = {}
    for name in tables[0].column_names:
        parts = [plain(table[name]) for table in tables]
        kinds = {part.type for part in parts} - {pa.null()}
        if len(kinds) > 1:
            are_lists = any(map(is_list, kinds))
            parts = [part if are_lists else texts(part) for part in parts]
            kinds = {pa.list_(pa.string()) if are_lists else pa.string()}
        kind = kinds.pop() if kinds else pa.null()
        columns[name] = pa.concat_arrays([part.cast(kind) for part in parts])
    return pa.table(columns)


def joint_hashes(table: pa.Table, names: Sequence[str], rules: int = KEY_RULES) -> Array:
    return reduce(combine, (key_hashes(table[name], rules) for name in names))


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    """Converts to floats, with NaN for an empty cell and infinity for one that holds no finite number."""
    if is_text(column.type):
        return by_distinct(column, _parse_numbers)
    if pa.types.is_dictionary(column.type):
        return by_distinct(column, numbers)
    column = whole(column)
    if not pa.types.is_integer(column.type):
        column = column.cast(pa.float64(), safe=False)
    return filled(column, np.float64("nan"))


def ascii_numbers(texts: pa.Array) -> pa.Array:
    """Turns full-width digits and the like into ASCII ones, and trims white space."""
    texts = texts.cast(pa.string())
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
    return pc.utf8_trim_whitespace(texts)


def _parse_numbers(texts: pa.Array) -> Array:
    try:
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        texts = pc.utf8_lower(ascii_numbers(texts)).fill_null("")
    words = {**dict.fromkeys(NO_NUMBER, np.nan), **_TRUTHS}
    meanings = pa.array(list(words.values())).take(pc.index_in(texts, pa.array(list(words))))
    parsed = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None).cast(pa.float64())
    return pc.coalesce(parsed, meanings, np.inf).to_numpy()


def lists(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """The offsets and the elements of an array column. A null has no elements."""
    column = whole(column)
    return offsets_of(pc.list_value_length(column).fill_null(0).to_numpy()), column.flatten()


def vectors(column: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """The offsets and the numbers of an array column, or of text such as "[0.1, 0.2]"."""
    if is_list(column.type):
        offsets, elements = lists(column)
        return offsets, numbers(elements)
    codes, texts = distinct(column)
    texts = _text(pc.utf8_trim(texts.cast(pa.string()), "[](){} \n"))
    offsets, elements = lists(pc.split_pattern_regex(texts, r"\s*[,;|]\s*|\s+"))
    offsets, taken = take_rows(offsets, codes)
    return offsets, _parse_numbers(elements)[taken]


def is_empty(column: pa.Array | pa.ChunkedArray) -> Array:
    if is_text(column.type):
        return by_distinct(column, lambda texts: np.asarray(pc.equal(pc.binary_length(texts), 0).fill_null(True)))
    return np.asarray(whole(column).is_null(nan_is_null=True))
