"""Gives a query each row's logit and probability, and writes the tables of weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from clickrank.export.sql.arithmetic import choice, real, total
from clickrank.export.sql.dialects.portable import ITEM_END, NULL_KEY
from clickrank.export.sql.keys import Keys, Lookup
from clickrank.export.sql.query import EARLIER, Query
from clickrank.export.terms import Factor, KeyedTerm, NumberTerm, Terms, line_segments
from clickrank.features.keyed import Bins, Multi
from clickrank.features.numeric import History, Scaled
from clickrank.models.calibration import Calibration

_COLUMNS_PER_STEP = 1000  # A row of PostgreSQL holds 1,664.
_LARGEST_EXPONENT = 700  # Past this, EXP is an error in PostgreSQL.


@dataclass(frozen=True)
class _Joined:
    """A keyed term's table, or for a term with lists the sums over its matches."""

    join: str
    alias: str
    has_lists: bool

    def column(self, name: str) -> str:
        return f"COALESCE({self.alias}.{name}, 0)"


class Scores:
    def __init__(self, terms: Terms, columns: Mapping[str, str], query: Query, keys: Keys) -> None:
        self._terms, self._columns, self._query, self._keys = terms, columns, query, keys
        self._numbers: list[str] = []

    def logit(self) -> str:
        """It is null for a row that `score` would refuse for one of its numbers or ids."""
        query, terms = self._query, self._terms
        parts = [real(terms.bias), *map(self._number_share, terms.numbers)]
        factored = []
        for term in terms.keyed:
            joined = self._joined(term)
            weight = query.let(f"{term.name} weight", joined.column("weight"), [joined.join])
            parts.append(f"{weight} * {self._standardized(term.numbers)[0][0]}" if term.numbers else weight)
            if term.vectors is not None:
                factored.append(joined)
        if factored:
            parts.append(
                self._interactions(factored, next(t.vectors.shape[1] for t in terms.keyed if t.vectors is not None))
            )
        bad = [*filter(None, map(query.dialect.is_bad_number, self._numbers)), *self._keys.rounded_ids]
        logit = f"CAST({total(parts)} AS {query.dialect.double})"
        return query.let("logit", choice(dict.fromkeys(bad, "NULL"), logit))

    def probability(self, logit: str) -> str:
        calibration = self._terms.calibration
        if calibration and calibration.method == "isotonic":
            return self._query.let("probability", _interpolated(logit, calibration))
        if calibration:
            logit = f"({logit} * {real(calibration.slope)} + {real(calibration.intercept)})"
        ends = {f"{logit} < -{_LARGEST_EXPONENT}": "0", f"{logit} > {_LARGEST_EXPONENT}": "1"}
        return self._query.let("probability", choice(ends, f"1 / (1 + EXP(-{logit}))"))

    def _number(self, column: str) -> str:
        self._numbers.append(
            self._query.let(f"{column} number", self._query.dialect.feature_number(self._columns[column]))
        )
        return self._numbers[-1]

    def _standardized(self, scaled: Scaled) -> tuple[list[str], str]:
        """Returns each dimension's value, and the first one as it was before a null was filled."""
        source = scaled.source
        if isinstance(source, History):
            clicks, shown = (self._columns[column] for column in source.columns)
            hits = f"({clicks} + {real(source.smoothing * source.prior)})"
            numbers = [f"LN({hits} / ({shown} + {real(source.smoothing)} - {hits}))", f"LN(1 + {shown})"]
        else:
            numbers = [f"({' * '.join(map(self._number, source.columns))})"]
        statistics = zip(numbers, scaled.mean, scaled.center, scaled.scale, strict=True)
        return [
            f"((COALESCE({value}, {real(mean)}) - {real(center)}) / {real(scale)})"
            for value, mean, center, scale in statistics
        ], numbers[0]

    def _number_share(self, term: NumberTerm) -> str:
        values, unfilled = self._standardized(term.numbers)
        values += [choice({f"{unfilled} IS NULL": "1"}, "0")] * term.numbers.had_nulls
        share = total([f"{real(weight)} * {value}" for weight, value in zip(term.weights, values, strict=True)])
        return self._query.let(f"{' '.join(term.numbers.source.columns)} share", share)

    def _key(self, factor: Factor, has_spellings: bool) -> str:
        """A list gives the text of all its items."""
        query, value = self._query, self._columns[factor.column]
        if isinstance(factor, Multi):
            return query.let(f"{value} items", query.dialect.item_text(value, factor.separator))
        if not isinstance(factor, Bins):
            return self._keys.key(value, has_spellings)
        number, (*names, last) = self._number(factor.column), factor.names().drop_null().to_pylist()
        cases = {f"{number} < {real(edge)}": f"'{name}'" for edge, name in zip(factor.edges, names, strict=True)}
        return query.let(f"{value} bin", choice({f"{number} IS NULL": f"'{NULL_KEY}'", **cases}, f"'{last}'"))

    def _joined(self, term: KeyedTerm) -> _Joined:
        amounts = {"weight": term.weights}
        if term.vectors is not None:
            amounts |= {"square": (term.vectors**2).sum(axis=1)}
            amounts |= {f"factor_{place}": values for place, values in enumerate(term.vectors.T)}
        table = pa.table([*term.keys, *amounts.values()], [""] * (len(term.keys) + len(amounts)))
        lookup = self._keys.add_table(f"weights {term.name}", [one.column for one in term.factors], [*amounts], [table])
        keys = [self._key(*one) for one in zip(term.factors, lookup.has_spellings, strict=True)]
        alias, rows = self._query.table_alias(), lookup.table
        pairs = dict(zip(lookup.keys, keys, strict=True))
        if term.has_lists:
            pairs = {f"cell_{place}": key for place, key in enumerate(dict.fromkeys(keys))}
            rows = self._list_sums(term, lookup, keys, pairs, [*amounts])
        same = " AND ".join(f"{alias}.{column} = {key}" for column, key in pairs.items())
        return _Joined(f"LEFT JOIN {rows} AS {alias} ON {same}", alias, term.has_lists)

    def _list_sums(
        self, term: KeyedTerm, lookup: Lookup, keys: list[str], cells: Mapping[str, str], amounts: list[str]
    ) -> str:
        """Sums the weights for each distinct set of cells. Rows are not numbered, as Spark may do so anew each time."""
        cell_of = {key: f"c.{name}" for name, key in cells.items()}
        rows = [f"(SELECT DISTINCT {', '.join(f'{key} AS {name}' for name, key in cells.items())} FROM {EARLIER}) AS c"]
        same = []
        for place, (factor, key, column) in enumerate(zip(term.factors, keys, lookup.keys, strict=True)):
            if not isinstance(factor, Multi):
                same.append(f"w.{column} = {cell_of[key]}")
            elif self._query.dialect.unnests:
                items = self._keys.item_keys(key, lookup.has_spellings[place], EARLIER)
                rows.append(f"JOIN ({items}) AS i{place} ON i{place}.list_text = {cell_of[key]}")
                same.append(f"w.{column} = i{place}.item_key")
            else:
                same.append(_holds(cell_of[key], f"w.{column}"))
        rows.append(f"JOIN {lookup.table} AS w ON {' AND '.join(same)}")
        sums, groups = ", ".join(f"SUM(w.{name}) AS {name}" for name in amounts), ", ".join(cell_of.values())
        return "\n    ".join([f"(SELECT {groups}, COUNT(*) AS known_items, {sums} FROM", *rows, f"GROUP BY {groups})"])

    def _interactions(self, factored: list[_Joined], rank: int) -> str:
        """All pairs' dot products sum to half of the summed vector's square, less the vectors' own squares."""
        query, joins = self._query, [one.join for one in factored]

        def scaled(one: _Joined, name: str, divisor: str) -> str:
            known = divisor.format(f"CAST(COALESCE({one.alias}.known_items, 1) AS {query.dialect.double})")
            return f"{one.column(name)} / {known}" if one.has_lists else one.column(name)

        summed = [total([scaled(one, f"factor_{place}", "SQRT({})") for one in factored]) for place in range(rank)]
        so_far, size = (
            "-" + total([scaled(one, "square", "{}") for one in factored]),
            max(_COLUMNS_PER_STEP // len(factored), 1),
        )
        for start in range(0, rank, size):
            squares = [f"POWER({value}, 2)" for value in summed[start : start + size]]
            so_far = query.let("interactions", total([so_far, *squares]), joins)
        return f"{so_far} / 2"


def _holds(items: str, key: str) -> str:
    """Searches a list's text, in a database that cannot turn a list into rows."""
    for padded in [f"' ' || {ITEM_END}", f"{ITEM_END} || ' '"] * 2:
        items = f"REPLACE({items}, {padded}, {ITEM_END})"
    return f"STRPOS({ITEM_END} || TRIM({items}) || {ITEM_END}, {ITEM_END} || {key} || {ITEM_END}) > 0"


def _interpolated(logit: str, calibration: Calibration) -> str:
    pieces = [tuple(map(real, piece)) for piece in zip(*line_segments(calibration), strict=True)]
    cases = {f"{logit} >= {start}": f"{rate} + {slope} * ({logit} - {start})" for start, rate, slope in pieces[::-1]}
    return choice({f"{logit} IS NULL": "NULL", **cases}, pieces[0][1])
