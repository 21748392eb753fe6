"""One model's fit on encoded rows, at a given penalty or at the one that validation prefers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from clickrank.config.schema import Model as Settings
from clickrank.engines.block_cache import Encoded
from clickrank.glm.losses import Logistic, Loss
from clickrank.messages.progress import report
from clickrank.numerics.arrays import Array
from clickrank.optim.descent import GradientDescent
from clickrank.optim.lbfgs import Lbfgs
from clickrank.optim.problem import Nesting, Penalty, Point, Solution, Solver
from clickrank.training.objective import Objective

_SEPARATION_TOLERANCE = 1e-9  # Separation shows only close to the optimum.
_ROWS_PER_WEIGHT = 4  # A step's work on one weight takes as long as a pass over about this many rows.
_TRACE_POINTS = 200


@dataclass(frozen=True)
class Layout:
    """Says how many rows have each index, and which feature it belongs to. The bias comes first, as feature -1."""

    counts: Array
    features: Array
    complete: tuple[slice, ...] = ()
    """The indices of each feature of which every row has exactly one."""
    nesting: Nesting | None = None


@dataclass(frozen=True)
class Regularization:
    l2: float
    by_feature: dict[int, float] = field(default_factory=dict)
    """The features that have a separate `l2`."""

    def penalty(self, layout: Layout, l1: float) -> Penalty:
        each = [self.by_feature.get(feature, self.l2) for feature in range(layout.features.max() + 1)]
        return Penalty(np.array([*each, 0.0])[layout.features], l1)


@dataclass(frozen=True)
class Start:
    weights: Array
    l2: float | None = None
    """The penalty under which they were found."""
    steps: int = 0
    """The number of steps of gradient descent that are already taken."""


@dataclass(frozen=True)
class Fit:
    solution: Solution
    point: Point
    regularization: Regularization
    passes: int
    trace: list[tuple[int, float]]
    """The objective after each pass."""

    def after(self, earlier: "Fit") -> "Fit":
        """Adds the passes of the fit that this one started from."""
        trace = earlier.trace + [(earlier.passes + passes, objective) for passes, objective in self.trace]
        return replace(self, passes=earlier.passes + self.passes, trace=trace)


def default_tolerance(rows: int, weights: int = 0) -> float:
    """It is tight where passes cost next to nothing. With many rows or weights, a gap of 1e-4 is far below noise."""
    size = max(rows, _ROWS_PER_WEIGHT * weights, 1)
    return float(10 ** np.interp(np.log10(size), [4.3, 5.3, 6.0], [-12, -10, -4]))


class Fitter:
    """Each fit starts where the last one ended."""

    def __init__(
        self,
        data: Encoded,
        layout: Layout,
        loss: Loss,
        settings: Settings,
        start: Start,
        save: Callable[[Start], None] | None = None,
    ) -> None:
        self.layout = layout
        self.loss = loss
        self.settings = settings
        self._save = save
        may_sample = isinstance(loss, Logistic) and settings.solver == "lbfgs" and bool(settings.l2) and not settings.l1
        # A fit of factors is not convex, and magnifies any difference in the weights that it starts from.
        self.objective = Objective(
            data, loss, layout.counts, layout.complete, layout.nesting, may_sample, is_repeatable=bool(settings.factors)
        )
        self.tolerance = settings.tolerance or default_tolerance(int(layout.counts[0]), len(layout.counts))
        self._steps = start.steps
        self._counted = 0
        self.solver: Solver
        if settings.solver == "gd":
            steps_left = settings.steps - start.steps
            self.solver = GradientDescent(self.objective, start.weights, settings.learning_rate, steps_left)
        else:
            self.solver = Lbfgs(self.objective, start.weights, settings.max_passes)

    def fit(self, regularization: Regularization, tolerance: float | None = None) -> Fit:
        penalty = regularization.penalty(self.layout, self.settings.l1)
        tolerance = min(self.tolerance, _SEPARATION_TOLERANCE) if penalty.is_none else tolerance or self.tolerance
        trace: list[tuple[int, float]] = []
        first_gap: float | None = None

        def watch(weights: Array, objective: float, gap: float) -> None:
            nonlocal first_gap
            first_gap = first_gap or max(gap, 2 * tolerance)
            passes = self.passes - self._counted
            trace.append((passes, objective))
            steps = self._steps + len(trace)
            if self.settings.solver == "gd":
                done = steps / self.settings.steps
            else:
                done = np.log(first_gap / max(gap, tolerance)) / np.log(first_gap / tolerance)
            report(
                f"l2 {regularization.l2:.3g}, pass {passes}: objective {objective:.6f}, gap {gap:.0e}", max(done, 0.0)
            )
            if self._save:
                self._save(Start(weights, regularization.l2, steps % self.settings.steps))

        solution = self.solver.minimize(penalty, tolerance, watch)
        thinned = trace[:: len(trace) // _TRACE_POINTS + 1]
        return Fit(solution, self.solver.point, regularization, self.uncounted_passes(), thinned)

    @property
    def rough_tolerance(self) -> float:
        """It is enough for a fit that only serves to make choices."""
        return 3 * max(self.tolerance, 1e-6)

    @property
    def passes(self) -> int:
        """A pass over a sample counts as its share of one."""
        return round(self.objective.work)

    def uncounted_passes(self) -> int:
        """Returns the number of passes since the last call."""
        passes = self.passes - self._counted
        self._counted = self.passes
        return passes

    def polish(self, fit: Fit, tolerance: float | None = None) -> Fit:
        """Continues a rough fit, by default to the full tolerance."""
        if fit.solution.gap <= (tolerance or self.tolerance) or fit.solution.stop != "converged":
            return fit
        self.solver.point = fit.point
        return self.fit(fit.regularization, tolerance).after(fit)
