"""The Kaplan-Meier or Aalen-Johansen risk along time, with each patient's influence on it."""

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.outcome import Outcome
from equisurv.stats.intervals import Estimate, Multipliers


def risk_curve(
    outcome: Outcome, times: Floats, rows: Ints, multipliers: Multipliers, support: int
) -> list[Estimate]:
    """At increasing `times`. `rows` place the outcome in the cohort.

    A row's influence on F(t) is A(t) - F(t) B(t), where A and B sum its observed less its expected
    events up to t, each with a factor. Aalen and Johansen, Scand. Journal of Statistics 5 (1978).
    """
    table = outcome.risk_table
    risk, before = 1 - table.without_event.values, np.append(1.0, table.survival.values[:-1])
    per_row, per_survivor = (
        np.divide(1, size, out=np.zeros(len(size)), where=size > 1e-12 * table.at_risk.max())
        for size in (table.at_risk, table.at_risk - table.ended)
    )
    passed = np.searchsorted(table.times, times, "right")
    entered, left = (np.searchsorted(passed, place, "right") for place in (table.first, table.slot))

    def summed(steps: Ints, values: Floats | float) -> Floats:
        return multipliers.by_block_and_step(rows, steps, outcome.weight * values, len(times))

    at_risk = summed(entered, 1.0) - summed(left, 1.0)

    def residuals(on_event: Floats, on_any: Floats) -> Floats:
        steps = (on_event * table.events + on_any * table.ended) * per_row
        expected = np.cumulative_sum(steps, include_initial=True)
        seen = on_event[table.slot] * outcome.event + on_any[table.slot] * ~outcome.censored
        total = summed(left, seen - expected[table.slot + 1]) - at_risk * expected[passed, None]
        return total + summed(entered, expected[table.first]) if outcome.has_late_entry else total

    values = 1 - table.without_event.at(times)
    influence = residuals(before * per_row, risk * per_survivor)
    influence -= values[:, None] * residuals(0 * per_row, per_survivor)
    return [
        Estimate(float(value), own, support=support, scale="share")
        for value, own in zip(values, influence, strict=True)
    ]
