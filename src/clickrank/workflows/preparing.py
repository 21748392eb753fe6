"""Gives a dataset the columns that are wanted: for training as the config says, for scoring as the model does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from clickrank.config.schema import Files, Join, Log
from clickrank.errors import DataError, listing, suggestion
from clickrank.log.dataset import Dataset
from clickrank.log.kinds import Kind
from clickrank.log.names import INTERNAL, Names, folded, unique
from clickrank.log.recipe import LOG, Recipe, SideTable
from clickrank.log.repeats import first_repeated
from clickrank.log.time_formats import find_format, fitting_formats
from clickrank.log.times import TimeColumn
from clickrank.model.preparation import Preparation
from clickrank.workflows.job import Job
from clickrank.workflows.opening import Input, find_input, open_input
from clickrank.workflows.sql import Table, run_recipe

_OFTEN_UNMATCHED = 0.05


@dataclass(frozen=True)
class Prepared:
    data: Dataset
    time: TimeColumn | None
    labels: dict[str, str]
    """Each label's column, and how the config spells it."""
    preparation: Preparation
    """With the types and time formats that were found."""
    unmatched: dict[str, float] = field(default_factory=dict)


def words_of(log: Log, columns: Iterable[str]) -> list[str]:
    """Every name that a header may be expected to hold."""
    expressions = " ".join([*log.label, *log.derive.values()])
    keys = [name for join in log.join for name in join.on]
    return unique([*columns, *log.label, log.time, log.user, log.item, *keys, *re.findall(r"[^\W\d]\w*", expressions)])


class Preparer:
    def __init__(
        self,
        job: Job,
        preparation: Preparation,
        verbatim: Sequence[str],
        side_inputs: Sequence[Input] | None = None,
    ) -> None:
        """`side_inputs` are given for training, which joins every side table; scoring joins only what it lacks."""
        self._job, self._preparation, self._verbatim = job, preparation, verbatim
        self._side_inputs, self._is_training = side_inputs, side_inputs is not None
        self._sides: list[Table] | None = None

    def prepare(self, data: Dataset, wanted: Sequence[str], labelled: bool = False) -> Prepared:
        log = self._preparation.log
        recipe, labels = self._recipe(data, wanted, labelled)
        if recipe.missing:
            raise _no_such_columns(data, recipe)
        sources = {name: recipe.source(name) for name in [*wanted, *labels]}
        outputs = {name: source for name, source in sources.items() if source and source.table != LOG}
        is_timed = log.time and (self._is_training or log.time in wanted or self._uses_time(recipe))
        time = self._time_column(data, log.time, log, is_derived=log.time in outputs) if log.time and is_timed else None
        types: dict[str, Kind] = {}
        unmatched: dict[str, float] = {}
        if data.rows and (recipe.steps or (time and time.pattern)):
            tables = {
                LOG: Table(data, None if log.time in outputs else time),
                **dict(enumerate(self._sides or [])),
            }
            computed = run_recipe(self._job, recipe, outputs, tables, log.timezone, self._preparation.types)
            data, types, unmatched = data.with_pieces(computed.pieces), computed.types, computed.unmatched
        for name, share in unmatched.items():
            if share > _OFTEN_UNMATCHED:
                self._job.note(
                    "unmatched",
                    f"{share:.1%} of the rows match no row of {name}, and get nulls. "
                    "Check that it is complete, and that its keys are spelled alike.",
                )
        joins = [side.join for side in self._sides] if self._sides else log.join
        log = log.model_copy(update={"time_format": time.format if time else None, "join": joins})
        return Prepared(data, time, labels, replace(self._preparation, log=log, types=types), unmatched)

    def can_make(self, data: Dataset, name: str) -> bool:
        return not self._recipe(data, [name], False)[0].missing

    def _recipe(self, data: Dataset, wanted: Sequence[str], labelled: bool) -> tuple[Recipe, dict[str, str]]:
        for joined in (True,) if self._is_training else (False, True):
            log = self._preparation.log
            fixed = [name for piece in data.pieces[:1] for name in piece.fixed]
            derive = {name: sql for name, sql in log.derive.items() if name not in fixed}
            sides = [_offer(side, log) for side in (self._open_sides(wanted) if joined else [])]
            expected = [] if self._is_training else unique([*self._preparation.types, log.time])
            recipe, labels = Recipe(Names([*data.fields, *fixed]), derive, sides, expected), {}
            for number, label in enumerate(log.label if labelled else []):
                is_column = Names(recipe.names).has(label) or re.fullmatch(r"[\w.]+", label)
                labels[label if is_column else f"{INTERNAL}label_{number}"] = label
            recipe.expressions = {
                **derive,
                **{name: label for name, label in labels.items() if name != label},
            }
            for name in [*wanted, *labels]:
                recipe.source(name)
            for number in range(len(sides)) if self._is_training else ():
                recipe.join(number)
            if not recipe.missing:
                break
        return recipe, labels

    def _uses_time(self, recipe: Recipe) -> bool:
        log = self._preparation.log
        by_version = any(join.time and number in recipe.steps for number, join in enumerate(log.join))
        return by_version or folded(log.time or "") in (folded(source.name) for source in recipe.inputs)

    def _time_column(self, data: Dataset, name: str, source: Files, is_derived: bool = False) -> TimeColumn:
        spelling, timezone = source.time_format, self._preparation.log.timezone
        if not is_derived and (spelling is None or not self._is_training):
            samples = data.sample(name)
            # A file that is scored may spell its times otherwise than the log did.
            fitting = fitting_formats(samples)
            if spelling is None or (
                len(fitting) == 1 and spelling not in fitting and not _are_both_patterns(fitting[0], spelling)
            ):
                spelling = find_format(
                    samples,
                    name,
                    data.name,
                    "log.time_format" if isinstance(source, Log) else "log.join.time_format",
                )
        return TimeColumn(name, spelling, timezone)

    def _open_sides(self, wanted: Sequence[str]) -> list[Table]:
        if self._sides is None:
            log = self._preparation.log
            inputs = self._side_inputs or [find_input(self._job, join) for join in log.join]
            self._sides = [
                self._open_side(join, found, words_of(log, wanted))
                for join, found in zip(log.join, inputs, strict=True)
            ]
        return self._sides

    def _open_side(self, join: Join, found: Input, expected: list[str]) -> Table:
        key = unique([*join.on, join.time])
        data = open_input(self._job, found, [*expected, *key], self._verbatim)
        for name in (name for name in key if not data.fields.has(name)):
            raise DataError(
                f"{data.name} has no column {name!r} to join on. {suggestion(name, data.fields)}", "columns"
            )
        engine = self._job.engine(data.rows)
        data.refuse_broken_lines(engine)
        if repeated := first_repeated(engine, data.pieces, key):
            raise DataError(
                f"{data.name} has {repeated[1]} rows for the key {repeated[0]}, so the join would multiply the log's "
                "rows. "
                "Keep one row for each key; if they are versions, name their time column in the join's `time`.",
                "repeated_key",
            )
        time = self._time_column(data, join.time, join) if join.time else None
        return Table(data, time, join.model_copy(update={"time_format": time and time.format}))


def _are_both_patterns(found: str | None, trained: str) -> bool:
    """A pattern that training was given is not overruled by another pattern, only by ISO or an epoch."""
    return found is not None and not found.startswith("epoch") and not trained.startswith("epoch")


def _offer(side: Table, log: Log) -> SideTable:
    assert side.join
    own = set(map(folded, unique([*side.join.on, side.join.time])))
    columns = [name for name in side.data.fields if folded(name) not in own]
    return SideTable(columns, unique([*side.join.on, side.join.time and log.time]))


def _no_such_columns(data: Dataset, recipe: Recipe) -> DataError:
    missing = unique(recipe.missing)
    known = [name for name in recipe.names if not name.startswith(INTERNAL) and name not in missing]
    is_headless = len(missing) > 1 and any(re.fullmatch(r"[\d.:/ -]+", name) for name in data.untyped)
    advice = "If its first line is not a header, name the columns in `log.columns`." if is_headless else ""
    return DataError(
        f"{data.name} has no column {listing(missing, 10)}. {suggestion(missing[0], known)} {advice}".strip(),
        "columns",
    )
