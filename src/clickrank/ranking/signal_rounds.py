"""Ties the rounds in which signals are learned to the split of a log."""

from dataclasses import dataclass, replace

from clickrank.engines.runtime import Runtime
from clickrank.messages.progress import stage
from clickrank.models.model import Model
from clickrank.signals.clicks import ClickFiles, ClickReader, start_of_share
from clickrank.signals.rounds import Rounds
from clickrank.signals.signals import Signals
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import INSIDE, GroupSplit, Part

_DEFAULT_ROUNDS_IN_LOG = 10


@dataclass(frozen=True)
class SignalRounds:
    rounds: Rounds
    ends: tuple[int, ...]
    """The end of each part of the split, as a time of the clicks."""

    @classmethod
    def of(cls, data: TrainingData, runtime: Runtime) -> "SignalRounds":
        """A round is as long as the validation window, so that is how stale the signals are taken to be."""
        split, log, rows = data.windows.split, data.prepared.preparation.log, data.rows_of(*INSIDE)
        timed = data.windows.timeline is not None and not isinstance(split, GroupSplit)
        if timed:
            ends = data.windows.period.starts[1:]
        else:
            shares = (split.test + split.validation, split.test) if isinstance(split, GroupSplit) else (0.0, 0.0)
            ends = (start_of_share(shares[0]), start_of_share(shares[1]), start_of_share(0))
        read = ClickReader(rows.reader, str(log.user), str(log.item), timed)
        with stage("prepare", "Gathering each user's clicks"):
            sources = [(fragment, read) for fragment in rows.fragments]
            clicks = ClickFiles.write(data.engine, sources, timed, runtime.folder("clicks"))
        length = ends[1] - ends[0] or ends[2] - ends[1] or max((ends[2] - clicks.first) // _DEFAULT_ROUNDS_IN_LOG, 1)
        return cls(Rounds(runtime.engine(clicks.count), clicks, list(ends), length), ends)

    def have_clicks_in(self, part: Part) -> bool:
        """Whether any click comes before the end of this part."""
        return self.rounds.clicks.first < self.ends[part]

    def fitted(self, part: Part) -> Signals:
        """Returns signals that have seen this part and those before it."""
        with stage("fit", f"Learning from the clicks up to the end of the {part.name.lower()} rows"):
            return self.rounds.fitted(self.ends[part])

    def served_after(self, part: Part, signals: Signals) -> Signals:
        """Gives the signals the clicks up to the end of a part, as `rank` would."""
        with stage("fit", "Counting the newest clicks"):
            return self.rounds.as_of(signals, self.ends[part])


def as_of_test(model: Model, data: TrainingData, runtime: Runtime, rounds: SignalRounds | None = None) -> Model:
    """Returns an earlier model as it would make lists at the start of the test rows of `data`."""
    log = data.prepared.preparation.log
    if not (model.exposure and model.exposure.signals) or model.identities() != (log.user, log.item):
        return model
    rounds, signals = rounds or SignalRounds.of(data, runtime), model.exposure.signals
    if signals.clicks.timed != rounds.rounds.clicks.timed:
        return model
    return replace(model, exposure=replace(model.exposure, signals=rounds.served_after(Part.VALIDATION, signals)))
