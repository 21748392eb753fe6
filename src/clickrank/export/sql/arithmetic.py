"""Writes the pieces of SQL that every database shares."""

from collections.abc import Mapping, Sequence


def choice(cases: Mapping[str, str], otherwise: str) -> str:
    return (
        f"CASE {' '.join(f'WHEN {when} THEN {then}' for when, then in cases.items())} ELSE {otherwise} END"
        if cases
        else otherwise
    )


def real(number: float) -> str:
    """Writes a double with all its digits. Without an exponent it would be read as a decimal."""
    text = repr(float(number))
    text += "" if "e" in text else "e0"
    return f"({text})" if text.startswith("-") else text


def total(parts: Sequence[str]) -> str:
    """Long sums are grouped, as databases limit the depth of an expression."""
    if len(parts) > 32:
        return total([total(parts[start : start + 32]) for start in range(0, len(parts), 32)])
    return f"({' + '.join(parts)})"
