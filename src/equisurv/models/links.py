"""From a model's outputs to curves. Each loss has its link, and nothing else tells them apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.compiled import Doubles, Longs, Matrix, compiled
from equisurv.core.predictions import never_rising
from equisurv.models.incidence_correction import (
    CORRECTION_DECIMALS,
    build_log_hazard_axis,
    interpolate_correction,
    rescale_incidence,
)
from equisurv.stats.cox_regression import Baseline, relative_risk

_SERIES = tuple(1 / order for order in range(9, 1, -1))


class Curves(NamedTuple):
    """One minus the risk of the event, and the chance of no event of any cause; (rows, times)."""

    without_event: Floats
    event_free: Floats


@dataclass(frozen=True)
class LogitLink:
    """The outputs are logits of having no event of interest by each horizon.

    With competing events, as many more are logits of having no other event either, given that. So
    the causes' risks and survival add up to 1. `baseline` is minus the log of the cohort's own
    `Curves`, with a column for each that differs.
    """

    horizons: Floats
    baseline: Baseline
    incidence_correction: Floats | None = None  # only `HazardLink` uses it

    scales_baseline = False

    def at_horizons(self, outputs: Floats) -> Curves:
        own, *given_that = self._chances(outputs)
        without_event = never_rising(own)
        if not given_that:
            return Curves(without_event, without_event)
        return Curves(without_event, np.minimum(never_rising(own * given_that[0]), without_event))

    def at_times(self, outputs: Floats, times: Floats) -> Curves:
        """Spread each patient's hazard between horizons as the cohort's own is spread.

        Past the last horizon, a patient keeps the same multiple of the cohort's cumulative hazard.
        """
        at_horizons = self.at_horizons(outputs)[: self.baseline.hazard.shape[1]]
        curves = [
            self._spread(survival, column, times) for column, survival in enumerate(at_horizons)
        ]
        return Curves(curves[0], np.minimum(curves[0], curves[-1]))

    def score(self, outputs: Floats) -> Floats:
        """Higher for sooner events."""
        return 1 - self.at_horizons(outputs).without_event.mean(axis=1)

    def _chances(self, outputs: Floats) -> list[Floats]:
        return np.hsplit(np.exp(-np.logaddexp(0, -outputs)), outputs.shape[1] // len(self.horizons))

    def _spread(self, survival: Floats, column: int, times: Floats) -> Floats:
        horizons = self.horizons
        baseline = self.baseline
        own = np.column_stack([np.zeros(len(survival)), -np.log(survival.clip(min=1e-300))])
        # A trace of hazard that is even in time covers stretches in which the cohort had no event.
        even = 1e-9 / baseline.times[-1]
        knots = np.append(0.0, baseline.at(horizons)[:, column] + even * horizons + 1e-300)
        reached = baseline.at(times)[:, column] + even * times + 1e-300
        upper = np.searchsorted(horizons, times).clip(max=len(horizons) - 1) + 1
        lower = np.where(times > horizons[-1], 0, upper - 1)
        share = (reached - knots[lower]) / (knots[upper] - knots[lower])
        return np.exp(-(own[:, lower] + share * (own[:, upper] - own[:, lower])))


class IntervalLink(LogitLink):
    """The outputs are the same logits for each interval, given no event before it."""

    def at_horizons(self, outputs: Floats) -> Curves:
        own, *given_that = self._chances(outputs)
        if not given_that:
            return Curves(own.cumprod(axis=1), own.cumprod(axis=1))
        event_free = (own * given_that[0]).cumprod(axis=1)
        at_start = np.insert(event_free[:, :-1], 0, 1, axis=1)
        return Curves((1 - (at_start * (1 - own)).cumsum(axis=1)).clip(min=event_free), event_free)


class HazardLink(LogitLink):
    """Each cause has a log relative hazard among the outputs, and a column of `baseline`."""

    scales_baseline = True

    def at_horizons(self, outputs: Floats) -> Curves:
        return self.at_times(outputs, self.horizons)

    def at_times(self, outputs: Floats, times: Floats) -> Curves:
        risks = relative_risk(outputs)
        event_free = np.exp(-risks @ self.baseline.at(times).T)
        if outputs.shape[1] == 1:
            return Curves(event_free, event_free)
        if self.incidence_correction is None:
            incidence = _compute_incidence(self.baseline, risks, times)
        else:
            incidence = self._compute_corrected_incidence(self.incidence_correction, risks, times)
        return Curves((1 - incidence).clip(event_free, 1), event_free)

    def score(self, outputs: Floats) -> Floats:
        return outputs[:, 0] if outputs.shape[1] == 1 else super().score(outputs)

    def fit_correction(self, reference: Baseline, max_log_hazards: list[float]) -> Floats | None:
        """Tabulate how the cumulative incidence under `reference` differs at the horizons.

        Args:
            reference: The step functions that `baseline` replaces.
            max_log_hazards: For each cause, the upper limit of its axis.

        Returns:
            The difference as a proportion of the net risk, with shape (horizons, grid points, grid
            points); or None if a cause has no event by the last horizon, so that none arises.
        """
        last_hazards = self.baseline.at(self.horizons[-1])
        if not last_hazards.all():
            return None
        axes = map(build_log_hazard_axis, max_log_hazards)
        log_hazards = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        risks = np.exp(log_hazards.reshape(-1, 2)) / last_hazards
        differences = _compute_incidence(reference, risks, self.horizons)
        differences -= _compute_incidence(self.baseline, risks, self.horizons)
        net_risks = self._compute_net_risks(risks)
        table = differences / np.where(net_risks > 0, net_risks, np.inf)
        return table.T.reshape(-1, *log_hazards.shape[:2]).round(CORRECTION_DECIMALS)

    def _compute_net_risks(self, risks: Floats) -> Floats:
        return -np.expm1(-np.outer(risks[:, 0], self.baseline.at(self.horizons)[:, 0]))

    def _compute_corrected_incidence(self, table: Floats, risks: Floats, times: Floats) -> Floats:
        all_times = np.append(times, self.horizons)
        incidence = _compute_incidence(self.baseline, risks, all_times)
        at_times, at_horizons = np.hsplit(incidence, [len(times)])
        log_hazards = np.log(risks * self.baseline.at(self.horizons[-1]))
        correction = interpolate_correction(table, log_hazards) * self._compute_net_risks(risks)
        return rescale_incidence(
            at_times, times, self.horizons, at_horizons, at_horizons + correction
        )


def _compute_incidence(baseline: Baseline, risks: Floats, times: Floats) -> Floats:
    """Return the first cause's cumulative incidence, with shape (rows, times)."""
    unique_times, time_indices = np.unique(times, return_inverse=True)
    step_times = np.union1d(baseline.times[baseline.times < unique_times[-1]], unique_times)
    steps = np.diff(baseline.at(step_times), axis=0, prepend=0)
    step_counts = np.searchsorted(step_times, unique_times, "right")
    return _incidence(risks[:, 0], risks[:, 1], steps, step_counts)[time_indices].T


@compiled
def _incidence(risk: Doubles, other_risk: Doubles, steps: Matrix, passed: Longs) -> Matrix:
    """After each count of steps `passed`, with shape (counts, rows).

    Each fall in survival is shared out by the causes' hazards, as in R's survival.
    """
    found = np.empty((len(passed), len(risk)))
    for start in range(0, len(risk), 512):
        own, other = risk[start : start + 512], other_risk[start : start + 512]
        survival, total, step = np.ones(len(own)), np.zeros(len(own)), 0
        most, other_most = own.max(), other.max()
        for place, count in enumerate(passed):
            while step < count:
                first, second = steps[step]
                if most * first + other_most * second < 0.1:
                    for row in range(len(own)):
                        hazard = own[row] * first + other[row] * second
                        # The series of (1 - exp(-hazard)) / hazard, which is exact in doubles here.
                        share = 1.0
                        for term in _SERIES:
                            share = 1 - hazard * term * share
                        total[row] += survival[row] * share * own[row] * first
                        survival[row] -= survival[row] * share * hazard
                else:
                    for row in range(len(own)):
                        hazard = own[row] * first + other[row] * second
                        fall = -survival[row] * np.expm1(-hazard)
                        total[row] += fall * own[row] * first / hazard
                        survival[row] -= fall
                step += 1
            found[place, start : start + 512] = total
    return found


LINKS = {"pseudo": LogitLink, "logistic": LogitLink, "interval": IntervalLink, "cox": HazardLink}
