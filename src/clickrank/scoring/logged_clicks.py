"""Reads the clicks of some rows as the config describes its log. It needs no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clickrank.columns import cells, durations
from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.config.schema import Files
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.features.inputs import column_hints, reader_for
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.io.sources.discovery import find_source
from clickrank.io.user_records import RecordSource
from clickrank.messages.findings import Findings
from clickrank.numerics.arrays import Array
from clickrank.scoring.score_rows import count_bad_rows
from clickrank.scoring.stored_transforms import StoredTransforms
from clickrank.transforms.plan.expressions import names_in
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import refuse_partial_files
from clickrank.transforms.raw.taken_rows import dropped_rows
from clickrank.transforms.rows.bad_rows import describe_quarantine, too_many_bad_rows
from clickrank.transforms.rows.reader import RowSet


@dataclass(frozen=True)
class LoggedClicks:
    clicks: RecordSource
    rows: dict[str, Any]
    """The account of the rows that were read."""


class ClickReader:
    def __init__(self, config: Config, as_of: str | None, runtime: Runtime, findings: Findings) -> None:
        self._config, self._runtime, self._findings = config, runtime, findings
        log = config.log
        ids = unique([log.user, log.item, log.request])
        self._hints = column_hints(log, [], ids)
        time = durations.parse_as_of(as_of, log.timezone)
        self._transforms = StoredTransforms(
            Preparation(log), ids, config, self._hints, (), runtime, findings, time, None
        )

    def open_table(self, path: str, like_the_log: bool) -> Dataset:
        settings = {"separator", "columns", "quoted", "decimal", "encoding"} if like_the_log else set()
        files = Files(path=[path], **self._config.log.model_dump(include=settings))
        return find_source(files, self._runtime, self._findings).open(self._hints, insist=False)

    def open(self, path: str) -> Dataset:
        return self._transforms.select(self.open_table(path, like_the_log=True))

    def can_make(self, data: Dataset, name: str) -> bool:
        return not self._transforms.plan(data, [name]).missing

    def clicks(self, data: Dataset, by: str, item: str) -> LoggedClicks:
        """A click is a row whose first label is above 0. Rows that have nothing of the label are all clicks."""
        log, limit = self._config.log, self._config.checks.max_bad_rows
        in_label = [name for label in log.label[:1] for name in [label, *names_in(label)] if name not in (by, item)]
        given = [name for name in in_label if self.can_make(data, name)]
        is_labelled = bool(given or log.clicks)
        if log.label and not is_labelled:
            self._findings.add("no_label", f"{data.name} has no {log.label[0]!r}, so every row counts as a click.")
        wanted = unique([by, item, *given, log.impressions if is_labelled else None])
        refuse_partial_files(data, wanted)
        prepared = self._transforms.prepare(data, wanted, is_labelled)
        reader = replace(reader_for([], prepared), time=None, weight=None, propensity=None)
        rows, sums = count_bad_rows(RowSet(self._runtime.engine(data.rows), prepared.data.fragments, reader))
        read, reasons, reader = sums["read"], sums.get("bad", {}), rows.reader
        if (bad := sum(one.count for one in reasons.values())) > limit * read:
            raise DataError(too_many_bad_rows(reasons, f"{read:,} rows of {data.name}", limit), "bad_rows")
        if bad:
            self._findings.add("quarantined", describe_quarantine(reasons))

        def read_clicks(fragment: Fragment) -> Array:
            some = reader.read(fragment, [by, item])
            pairs = np.stack([cells.key_hashes(some.table[name]) for name in (by, item)])
            return pairs[:, pairs.all(axis=0) & (some.labels[:1] > 0).all(axis=0)]

        outside = dropped_rows(prepared.data)
        account = {"read": read + outside, "outside": outside, "quarantined": bad}
        return LoggedClicks(RecordSource(rows.fragments, read_clicks), account)
