"""Opens and prepares rows for a stored model, as its training prepared the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from clickrank.columns import durations
from clickrank.columns.names import Names, unique
from clickrank.config import Config
from clickrank.config.schema import CLICK_SIGNALS, CLICKED, Files
from clickrank.engines.protocol import Engine
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.evaluation.pointwise import unseen_shares
from clickrank.features.inputs import column_hints, reader_for
from clickrank.io.dataset import Dataset
from clickrank.io.sources.discovery import find_source
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import RowsSummary
from clickrank.models.model import Model
from clickrank.models.scorer import NO_PROBABILITY
from clickrank.scoring.arguments import Input
from clickrank.scoring.changed_keys import changed_format
from clickrank.scoring.stored_transforms import StoredTransforms
from clickrank.storage.location import Location
from clickrank.transforms.history.lookup import add_history, history_parts, missing_history
from clickrank.transforms.history.periods import HistoryView, history_columns
from clickrank.transforms.plan.expressions import names_in, parse
from clickrank.transforms.prepare import refuse_partial_files
from clickrank.transforms.raw.keyed_rows import EventTable
from clickrank.transforms.raw.taken_rows import Selection
from clickrank.transforms.rows.bad_rows import describe_quarantine, too_many_bad_rows
from clickrank.transforms.rows.reader import RowReader
from clickrank.transforms.side_tables import SideTable

if TYPE_CHECKING:
    from clickrank.signals.signals import Signals

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Ready:
    engine: Engine
    data: Dataset
    reader: RowReader
    unmatched: dict[str, float]


class ScoringPipeline:
    def __init__(
        self,
        config: Config,
        model: Model,
        as_of: str | None,
        runtime: Runtime,
        findings: Findings,
        opened: Sequence[SideTable | EventTable] = (),
        by: str | None = None,
    ) -> None:
        """`by` identifies a request in rows that lack the log's own column for that."""
        self.config, self.model, self.runtime, self.findings = config, model, runtime, findings
        self.log, context = model.preparation.log, model.preparation.context
        self._features = model.scorer.features
        history_keys = [name for key in model.preparation.history.keys for name in key]
        self.hints = column_hints(self.log, self._features, [*model.columns, *history_keys, *unique([by])], context)
        self.as_of = given = durations.parse_as_of(as_of, self.log.timezone)
        self.transforms = StoredTransforms(
            model.preparation, model.columns, config, self.hints, opened, runtime, findings, given, by
        )
        # Events are read as they are today. At the end of training, the newest ones would not have happened yet.
        end = model.training.end if not context.events else None
        self.now = given or (durations.from_micros(end, "UTC") if end else datetime.now(UTC))
        self._history_parts = self._list_history()

    @property
    def uses_other_rows(self) -> bool:
        """Whether a row's features depend on other rows, so that an input cannot be prepared in parts."""
        is_ranked = self.model.preparation.context.request is not None
        return is_ranked or any(parse(sql).uses_other_rows for sql in self.log.derive.values())

    @property
    def last_period(self) -> int | None:
        """The period whose rows see all of the model's history. Later rows count as being in it."""
        plan, end = self.model.preparation.history, self.model.training.end
        return int(plan.period_of(end - 1, self.log.timezone)[0]) + plan.periods(plan.lag) if end else None

    @cached_property
    def signals(self) -> "Signals | None":
        """The model's signals, with the clicks that the log has gained since it was trained."""
        if not (self.model.exposure and self.model.exposure.signals):
            return None
        from clickrank.scoring.current_signals import current_signals

        return current_signals(self, self.model.exposure.signals)

    def open(self, input: Input) -> Dataset:
        """Opens an input of impressions or candidates, which may be raw rows."""
        return self.selected(self.open_table(input))

    def selected(self, data: Dataset) -> Dataset:
        """Applies `log.where` if the rows have its columns, and `[log.explode]` if they hold lists."""
        return self.transforms.select(data)

    def open_table(self, input: Input) -> Dataset:
        """Opens an input as it is. Its name says what format it has, and the log's settings are a hint."""
        if isinstance(input, str):
            written = self.config.log.model_dump(include={"separator", "columns", "quoted", "decimal", "encoding"})
            source = find_source(Files(path=[input], **written), self.runtime, self.findings)
        else:
            source = input.source(self.runtime)
        return self.transforms.as_trained(source.open(self.hints, insist=False))

    def fixed(self, data: Dataset, top_slot: bool, now: bool = False) -> Dataset:
        """Gives rows without a time the time of scoring, and rows without a position the top slot.

        With `now` or `top_slot`, every row gets that value.
        """
        log, top = self.log, self.model.preparation.top_position
        values = {}
        if log.time and (now or not self._gives(data, log.time)):
            values[log.time] = self.now.isoformat()
        if log.clicks_only and now:  # In a catalogue the signals are added to the logit, and not part of it.
            values[CLICK_SIGNALS] = "0"
        if log.position and top is not None and (top_slot or not self._gives(data, log.position)):
            values[log.position] = repr(top).removesuffix(".0")
        return data.with_fragments(
            replace(fragment, fixed=values) for fragment in data.fragments or [data.empty_fragment()]
        )

    def for_catalogue(self, data: Dataset) -> Dataset:
        if request := self.model.preparation.context.request:
            raise DataError(
                f"This model compares the candidates of each {request!r}, through `features.relative` or the ranks of "
                "`[[features.events]]`. A whole catalogue is not like the lists that it has learned from. List the "
                "candidates, and use `rank --input`.",
                "columns",
            )
        return self.fixed(data, top_slot=True, now=True)

    def _gives(self, data: Dataset, name: str) -> bool:
        try:
            return not self.transforms.plan(data, [name]).missing
        except DataError:  # A side table is gone. That matters only if a feature needs it.
            return False

    def can_make(self, data: Dataset, name: str) -> bool:
        inputs, _ = self._inputs(data, [name])
        return not self.transforms.plan(data, inputs).missing

    def prepare(self, data: Dataset, wanted: Sequence[str], labelled: bool = False) -> Ready:
        data = self.transforms.as_trained(data)  # The gate opened it for the new model.
        inputs, keys = self._inputs(data, wanted)
        prepared = self.transforms.prepare(data, inputs, labelled)
        scorer, fragments = self.model.scorer, prepared.data.fragments
        reader = reader_for(self._features, prepared, scorer.outputs if scorer.kind == "multinomial" else None)
        reader = replace(
            reader,
            numbers=tuple(name for name in reader.numbers if name in wanted),
            vectors={name: size for name, size in reader.vectors.items() if name in wanted},
        )
        if keys and data.rows and self.model.history and self.model.training.end:
            plan, last = self.model.preparation.history, self.last_period
            view = HistoryView(plan, reader, self.log.timezone, durations.to_micros(self.now), last)
            try:
                fragments = add_history(fragments, view, self.model.history, keys, self.runtime)
            finally:  # The sums are the one part of a model that is not in memory, and its run may have been pruned.
                if self._list_history() != self._history_parts:
                    raise missing_history(self.model.history)
        if self._lacks_signals(data, wanted) and self.signals:
            from clickrank.scoring.current_signals import add_signals

            self.findings.add("no_probability", NO_PROBABILITY)
            fragments = add_signals(self, fragments, self.signals)
        return Ready(
            self.runtime.engine(data.rows), prepared.data.with_fragments(fragments), reader, prepared.unmatched
        )

    def _lacks_signals(self, data: Dataset, wanted: Sequence[str]) -> bool:
        is_given = data.fields.has(CLICK_SIGNALS) or any(one.hides(CLICK_SIGNALS) for one in data.fragments[:1])
        return self.log.clicks_only and CLICK_SIGNALS in wanted and not is_given

    def _list_history(self) -> list[Location]:
        keys = range(len(self.model.preparation.history.keys))
        return history_parts(self.model.history, keys) if self.model.history else []

    def refuse_partial_files(self, data: Dataset) -> None:
        log = self.log
        in_labels = Names(name for label in log.label for name in [label, *names_in(label)])
        in_derived = Names(name for new, sql in log.derive.items() if not in_labels.has(new) for name in names_in(sql))
        inputs = [name for name in self.model.preparation.types if in_derived.has(name) or not in_labels.has(name)]
        join_keys = [name for join in log.join for name in join.on]
        context = self.model.preparation.context
        event_keys = unique([context.request, *(name for events in context.events for name in events.table.on)])
        times = unique([log.time]) if context.events else []
        refuse_partial_files(data, [*self.model.columns, *inputs, *join_keys, *event_keys, *times])

    def account(self, ready: Ready, sums: dict[str, Any]) -> RowsSummary:
        """Summarizes the rows. It refuses too many bad rows, and ids that are no longer written as in training."""
        read, reasons, limit = sums.get("read", 0), sums.get("bad", {}), self.config.checks.max_bad_rows
        bad = sum(one.count for one in reasons.values())
        if bad > limit * read:
            raise DataError(too_many_bad_rows(reasons, f"{read:,} rows of {ready.data.name}", limit), "bad_rows")
        if bad:
            self.findings.add("quarantined", describe_quarantine(reasons))
        unseen = unseen_shares(self.model.scorer, sums["unseen"]) if "unseen" in sums else {}
        for number, feature in enumerate(self._features):
            if unseen.get(feature.name, 0) >= _NEARLY_ALL > self.model.training.unseen.get(feature.name, 0):
                self._judge_unseen(ready.data, number, unseen[feature.name])
        rows = {"read": read, "scored": read - bad, "quarantined": bad}
        if isinstance(ready.data, Selection):
            rows |= {"read": read + ready.data.outside, "outside": ready.data.outside}
            self._note_outside(ready.data)
        return {"rows": rows, "unseen": unseen, "unmatched": ready.unmatched}

    def _note_outside(self, data: Selection) -> None:
        if data.outside:
            log = self.log
            reasons = {
                f"do not meet `log.where` ({log.where})": log.where,
                "have empty lists": log.explode,
                "may still get a click": log.clicks and data.fragments and data.fragments[0].hides(CLICKED),
            }
            why = " or ".join(reason for reason, applies in reasons.items() if applies)
            self.findings.add("outside", f"{data.outside:,} rows of {data.name} were left out, as they {why}.")

    def _judge_unseen(self, data: Dataset, feature: int, share: float) -> None:
        found = f"{share:.0%} of the values of {self._features[feature].name!r} in {data.name} are new to the model"
        if change := changed_format(self.model, feature, data):
            raise DataError(
                f"{found}, as their type or format has changed: {change}. Write them as the log did.", "unseen"
            )
        self.findings.add("unseen", f"{found}, and add nothing to the logit.")

    def _inputs(self, data: Dataset, wanted: Sequence[str]) -> tuple[list[str], list[int]]:
        """Returns the columns that have to be prepared, and the history keys that are then looked up."""
        inputs: list[str | None] = list(wanted)
        if self._lacks_signals(data, wanted):
            inputs = [*(name for name in wanted if name != CLICK_SIGNALS), *self.model.identities()]
        looked_up = []
        for number, key in enumerate(self.model.preparation.history.keys):
            counts = history_columns(key)
            if set(counts) & set(wanted) and not all(map(data.fields.has, counts)):
                inputs = [*(name for name in inputs if name not in counts), *key, self.log.time]
                looked_up.append(number)
        return unique(inputs), looked_up
