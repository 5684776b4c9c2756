"""Pseudo values of a Kaplan-Meier or Aalen-Johansen curve: J_i(t) = n S(t) - (n - 1) S_-i(t)."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats, check_horizons
from equisurv.core.errors import InputError, suggestion
from equisurv.core.outcome import Outcome
from equisurv.core.risk_table import step_factors
from equisurv.stats import prodlim
from equisurv.stats.case_control import CensoringModel

Engine = Literal["native", "prodlim"]


def pseudo_values(
    time: ArrayLike,
    event: ArrayLike,
    horizons: ArrayLike,
    engine: Engine = "native",
    *,
    competing: ArrayLike | None = None,
) -> Floats:
    """Exact leave-one-out pseudo values of being without the event, with shape (rows, horizons).

    The curve stays level past the last time. `engine="prodlim"` calls R, and takes the built-in
    value wherever prodlim has none: at or past the last time, and with no events.
    Regressing on them assumes that censoring is independent of the covariates.

    Args:
        time, event: Each row's follow-up, and 1 if that ended in the event; shape (rows,).
        horizons: The times of the survival probabilities, in any order.
        engine: "native" or "prodlim", which give the same numbers.
        competing: 1 where follow-up ended in a competing event. One minus the values are then
            those of Aalen and Johansen's cumulative incidence.

    Andersen and Pohar Perme, Statistical Methods in Medical Research 19 (2010).

    Example:
        >>> pseudo_values([1, 2, 3, 4], [1, 1, 1, 1], [2.5]).round().astype(int).tolist()
        [[0], [0], [1], [1]]
    """
    if engine not in ("native", "prodlim"):
        raise InputError(f"Unknown engine '{engine}'. {suggestion(engine, ['native', 'prodlim'])}")
    grid, column = np.unique(np.asarray(horizons), return_inverse=True)
    outcome = Outcome.checked(time, event, competing=competing)
    values = jackknife(outcome, check_horizons(grid), engine)
    return values if np.array_equal(column, np.arange(len(grid))) else values[:, column.ravel()]


def jackknife(outcome: Outcome, horizons: Floats, engine: Engine = "native") -> Floats:
    """`pseudo_values` at increasing horizons."""
    if outcome.has_late_entry:
        raise InputError(
            "Pseudo values are not valid under delayed entry. Use doubly robust targets."
        )
    if outcome.has_weights:
        return _infinitesimal(outcome, horizons)
    values = _native(Outcome.of(outcome.time, outcome.event, None, outcome.competing), horizons)
    within = horizons < outcome.time.max()
    if engine == "prodlim" and outcome.event.any() and within.any():
        from_r = prodlim.jackknife(outcome, horizons[within])
        values[:, within] = np.where(np.isfinite(from_r), from_r, values[:, within])
    return values


def _native(outcome: Outcome, horizons: Floats) -> Floats:
    """Leaving a row out shrinks the risk sets up to its time by one, and changes none after."""
    table, rows = outcome.risk_table, len(outcome)

    def hazards(leaving: Floats, at_risk: Floats) -> Floats:
        return 1 - step_factors(leaving, np.broadcast_to(at_risk, leaving.shape))

    # Before a row's time: survival and incidence with one fewer at risk.
    fewer = table.at_risk - 1
    surviving = np.append(1.0, np.cumprod(1 - hazards(table.ended, fewer)))
    incidence = np.append(0.0, np.cumsum(surviving[:-1] * hazards(table.events, fewer)))
    # Through it. Rows that share a time and a cause share their value, so there is a row a cause.
    causes = np.arange(outcome.cause.max() + 1)[:, None]
    own_surviving = surviving[:-1] * (1 - hazards(table.ended - (causes > 0), fewer))
    own_incidence = incidence[:-1] + surviving[:-1] * hazards(table.events - (causes == 1), fewer)
    # After it, the whole sample's hazards hold.
    whole, without_event = table.survival.values, table.without_event
    values = np.empty((len(horizons), *own_surviving.shape))
    for value, horizon in zip(values, horizons, strict=True):
        passed, at_horizon = (
            np.searchsorted(table.times, horizon, "right"),
            without_event.at(horizon),
        )
        later = (without_event.values[:passed] - at_horizon) / whole[:passed].clip(min=1e-300)
        value[:, :passed] = own_incidence[:, :passed] + own_surviving[:, :passed] * later
        value[:, passed:] = incidence[passed]
        value *= rows - 1
        value += rows * at_horizon - (rows - 1)
    places = outcome.cause * np.intp(len(whole)) + table.slot
    return values.reshape(len(horizons), -1).take(places, axis=1).T


def _infinitesimal(outcome: Outcome, horizons: Floats) -> Floats:
    """For weighted rows: the estimate plus its derivative in a row's share, as in R's survival."""
    values, shares = np.empty((len(outcome), len(horizons))), outcome.weight / outcome.weight.sum()
    for own, horizon in zip(values.T, horizons, strict=True):
        (rows,) = CensoringModel.of(outcome, np.array([min(horizon, outcome.time.max())])).weigh()
        weights = rows.ipcw / rows.ipcw.sum()
        estimate = weights @ rows.is_control
        own[:] = estimate + rows.with_censoring(weights * (rows.is_control - estimate)) / shares
    return values
