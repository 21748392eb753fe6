"""Learns the signals in rounds. Each round makes them as of one moment, and sees which items were clicked after it.

So no click counts toward its own signals, and in training they are as stale as they will be in a served list.
"""

from dataclasses import dataclass, field, replace

from clickrank.engines.protocol import Engine
from clickrank.messages.progress import report
from clickrank.numerics.blas import blas_threads
from clickrank.signals.clicks import ClickFiles
from clickrank.signals.links import link_items
from clickrank.signals.non_clicks import sample_choices, signal_names
from clickrank.signals.popularity import count_popularity, windows_outside
from clickrank.signals.signals import Signals
from clickrank.signals.weights import Choices, fit_weights

_TIMED_ROUNDS = 3
"""What is popular differs from day to day, so one round is not enough to learn from."""
_USERS = 6000
_SHORTEST_WINDOWS_IN_ROUND = 200


@dataclass
class Rounds:
    engine: Engine
    clicks: ClickFiles
    moments: list[int]
    """The times at which a round may begin or end."""
    length: int
    """The length of the earlier rounds, which are added before the first moment."""
    made: list[Signals] = field(default_factory=list)
    """The signals at the start of each round, and at the end of the last."""
    stop: str = "no_clicks"
    """Why the latest fit of the weights stopped."""
    _choices: list[Choices] = field(default_factory=list)

    def fitted(self, until: int) -> Signals:
        """Returns signals that have seen the clicks before `until`, and no others. Later calls go on from there."""
        rounds = _TIMED_ROUNDS if self.clicks.timed else 1
        earlier = (min(self.moments) - self.length * back for back in range(1, rounds + 1))
        start = self.made[-1].until if self.made else self.clicks.first
        moments = sorted({moment for moment in (*earlier, *self.moments, until) if start < moment <= until})
        for moment in moments[-rounds - 1 :]:
            report(f"Round {len(self.made) + 1}: popularity, co-clicks and affinities")
            if self.made:
                self._choices += sample_choices(self.engine, self.made[-1], moment, _USERS // rounds)
            self.made.append(self._made_at(moment))
        if moments:
            latest, clicks = self.made[-1], sum(int(part.clicked.sum()) for part in self._choices)
            with blas_threads(several=False):
                weights, self.stop = fit_weights(
                    self._choices, signal_names(latest), len(latest.of_items), self._unused()
                )
            self.made[-1] = replace(latest, weights=weights, fitted_clicks=clicks)
        return self.made[-1]

    def as_of(self, signals: Signals, until: int) -> Signals:
        if signals.clicks is self.clicks and signals.until == until:
            return signals
        return signals.as_of(self.engine, self.clicks, until, self._now(until))

    def _made_at(self, moment: int) -> Signals:
        popularity = count_popularity(self.engine, self.clicks, moment, self._now(moment))
        earlier = self.made[-1].links if self.made else None
        links = link_items(self.engine, self.clicks, moment, popularity.keys, popularity.users[-1], earlier)
        return Signals(self.clicks, moment, self._now(moment), popularity, links, {})

    def _unused(self) -> list[str]:
        """A window that is a moment of a round holds only noise, and one that holds the whole log says nothing new."""
        if not self.clicks.timed:
            return []
        return windows_outside(self.length // _SHORTEST_WINDOWS_IN_ROUND, self.made[-2:][0].until - self.clicks.first)

    def _now(self, moment: int) -> int | None:
        return moment if self.clicks.timed else None
