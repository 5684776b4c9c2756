"""How risks agree with what happened, at one horizon: each value, and each row's influence on it.

Van Calster et al., Journal of Clinical Epidemiology 74 (2016), describe the levels of calibration.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from equisurv.core.arrays import Bools, Floats, lowest_quantiles
from equisurv.metrics.at_horizon import Scored, Statistic, rate
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.stats.cox_regression import fit_cox
from equisurv.stats.logistic import clipped_logit, expit, fit_logistic, logit
from equisurv.stats.risk_sets import RiskSets

# As in scikit-learn's calibration_curve, a risk on an edge is in the lower bin.
ECE_EDGES = np.linspace(0, 1, 11)[1:-1]
KNOT_QUANTILES = (0.1, 0.5, 0.9)
OUTCOMES_TO_BEND = 15
_NO_OVERLAP = NotEstimable("the predictions of cases and controls do not overlap")
_UNSETTLED = NotEstimable("the fit does not settle")


def misfits(scored: Scored) -> list[Statistic]:
    """Observed less predicted events in each bin of risk that is used, as shares of all rows."""
    bins, residuals = scored.bins(ECE_EDGES, "left"), scored.is_case - scored.risk
    return [scored.mean(residuals * (bins == each)) for each in np.flatnonzero(np.bincount(bins))]


def ece(scored: Scored) -> Statistic:
    """The expected calibration error: the sum of the bins' absolute misfits."""
    bins, residuals = scored.bins(ECE_EDGES, "left"), scored.is_case - scored.risk
    signs = np.sign(np.bincount(bins, residuals * scored.rows.ipcw))
    return scored.mean(residuals * signs[bins])


def calibration_intercept(scored: Scored) -> Statistic:
    """What must be added to every logit(risk) for the mean risk to be right."""
    rows = _fitted_rows(scored)
    if scored.is_case[rows].all() or not scored.is_case[rows].any():
        return Statistic(NotEstimable("it needs cases and controls with risks between 0 and 1"))
    score = logit(scored.risk[rows])
    fit = fit_logistic(
        np.ones((1, len(score))), scored.is_case[rows], scored.rows.ipcw[rows], score
    )
    if not fit.has_settled:
        return Statistic(_UNSETTLED)
    return Statistic(float(fit.coefficients[0]), _for_all_rows(fit.influence, rows)[0])


def calibration_slope(scored: Scored) -> Statistic:
    """The slope of a logistic fit on logit(risk)."""
    rows = _fitted_rows(scored)
    score, is_case = logit(scored.risk[rows]), scored.is_case[rows]
    if not _overlap(score, is_case):
        return Statistic(_NO_OVERLAP)
    spread = score.std()
    terms = np.stack([np.ones(len(score)), (score - score.mean()) / spread])
    fit = fit_logistic(
        terms, is_case, scored.rows.ipcw[rows], start=np.array([score.mean(), spread])
    )
    if not fit.has_settled:
        return Statistic(_UNSETTLED)
    influence = _for_all_rows(fit.influence, rows)[1]
    return Statistic(float(fit.coefficients[1] / spread), influence / spread)


def cox_slope(scored: Scored) -> Statistic:
    """The slope of a Cox model on log(-log(1 - risk)), over follow-up to the horizon.

    For a Cox model's risks, that is its linear predictor. The ideal is 1 only if hazards are
    proportional. van Houwelingen, Statistics in Medicine 19 (2000).
    """
    rows = scored.rows.is_counted & (scored.risk > 0) & (scored.risk < 1)
    score, is_case = np.log(-np.log1p(-scored.risk[rows])), scored.is_case[rows]
    if not _overlap(score, is_case):
        return Statistic(_NO_OVERLAP)
    outcome = scored.rows.outcome if rows.all() else scored.rows.outcome.take(rows)
    sets = RiskSets.of_cause(outcome, until=scored.rows.horizon)
    sets, spread = replace(sets, weight=sets.weight / sets.weight.mean()), score.std()
    try:
        fit = fit_cox(((score - score.mean()) / spread)[:, None], sets, 0, "efron")
        influence = _for_all_rows(fit.influence(), rows)[0]
    except np.linalg.LinAlgError:
        return Statistic(_UNSETTLED)
    return Statistic(float(fit.coefficients[0] / spread), direct=influence / spread)


@dataclass(frozen=True)
class SmoothCurve:
    """Observed risk against predicted: a logistic fit on a restricted cubic spline of logit(risk).

    Without `knots` it is a straight line, and with no `spread` a shift. `influence` is each row's
    on the coefficients, with censoring held fixed.
    """

    centre: float
    spread: float
    knots: Floats
    coefficients: Floats
    influence: Floats

    def terms(self, risk: Floats) -> Floats:
        if not self.spread:
            return np.ones((1, len(risk)))
        score = (clipped_logit(risk) - self.centre) / self.spread
        if not self.knots.size:
            return np.stack([np.ones(len(risk)), score])
        first, middle, last = self.knots
        past = [np.maximum(score - knot, 0) for knot in self.knots]
        shares = 1, (first - last) / (last - middle), (middle - first) / (last - middle)
        bend = sum(share * each * each * each for share, each in zip(shares, past, strict=True))
        return np.stack([np.ones(len(risk)), score, bend / (last - first) ** 2])

    def at(self, risk: Floats) -> tuple[Floats, Floats]:
        """The observed risks, and their derivatives in the coefficients, (coefficients, risks)."""
        terms = self.terms(risk)
        observed = expit(self.coefficients @ terms)
        return observed, terms * (observed * (1 - observed))


def smooth_curve(scored: Scored) -> SmoothCurve | NotEstimable:
    """It bends only with enough cases and controls, and with three distinct knots."""
    rows, score = scored.rows.is_known, clipped_logit(scored.risk[scored.rows.is_counted])
    centre, spread = float(score.mean()), float(score.std()) * bool(np.ptp(score))
    if spread and not _overlap(scored.risk[rows], scored.is_case[rows]):
        return _NO_OVERLAP
    outcome = scored.rows.outcome
    weights = outcome.weight[scored.rows.is_counted] if outcome.has_weights else None
    knots = lowest_quantiles(score, KNOT_QUANTILES, weights)
    knots = (knots - centre) / (spread or 1)
    can_bend = np.diff(knots).min() > 1e-3 and scored.support["both"] >= OUTCOMES_TO_BEND
    for used in [knots, knots[:0]][not can_bend :]:
        blank = SmoothCurve(centre, spread, used, np.zeros(0), np.zeros(0))
        terms = blank.terms(scored.risk[rows])
        ideal = np.array([centre, spread, 0])[: len(terms)]
        fit = fit_logistic(terms, scored.is_case[rows], scored.rows.ipcw[rows], start=ideal)
        if fit.has_settled:
            influence = _for_all_rows(fit.influence, rows)
            return replace(blank, coefficients=fit.coefficients, influence=influence)
    return _UNSETTLED


def ici(scored: Scored) -> Statistic:
    """The integrated calibration index: the mean distance of the smooth curve from the diagonal.

    Austin and Steyerberg, Statistics in Medicine 38 (2019).
    """
    curve = scored.once(smooth_curve)
    if isinstance(curve, NotEstimable):
        return Statistic(curve)
    observed, slopes = curve.at(scored.risk)
    mean = scored.plain_mean(np.abs(observed - scored.risk), scored.rows.is_counted)
    weights = scored.rows.population_weights * scored.rows.is_counted
    on_curve = slopes @ (weights * np.sign(observed - scored.risk)) / weights.sum()
    return mean._replace(through_ipcw=mean.through_ipcw + on_curve @ curve.influence)


def case_mix_rate(scored: Scored, name: str) -> Statistic:
    """The FNR or FPR that these patients would have at the threshold, if their risks were right.

    With right risks q, FNR is sum(q [q < c]) / sum(q). Here q are the predictions moved by the
    calibration intercept: unmoved, risks that are too low in a group would pass for its case mix.
    """
    shift = scored.once(calibration_intercept)
    if isinstance(shift.value, NotEstimable):
        return shift
    if not np.ptp(scored.risk[scored.rows.is_counted]):
        return Statistic(NotEstimable("all have the same risk, which shows no case mix"))
    score, cut = clipped_logit(scored.risk), special.logit(scored.threshold)

    def rate_with(shift: float) -> Statistic:
        risk, is_positive = expit(score + shift), score + shift >= cut
        errs, share = (~is_positive, risk) if name == "fnr" else (is_positive, 1 - risk)
        return scored.plain_mean(errs, share * scored.rows.is_counted)

    # The rate moves in steps, so its slope is taken over as far as the intercept is in doubt.
    reach = max(2 * float(np.linalg.norm(shift.through_ipcw)), 1e-6)
    above, below, found = (rate_with(shift.value + side * reach) for side in (1, -1, 0))
    slope = (above.value - below.value) / (2 * reach)
    return found._replace(through_ipcw=found.through_ipcw + slope * shift.through_ipcw)


def added_rate(scored: Scored, name: str) -> Statistic:
    """The FNR or FPR less that which the case mix implies."""
    seen, implied = rate(name, scored), scored.once(case_mix_rate, name)
    if isinstance(implied.value, NotEstimable):
        return implied
    through_ipcw = seen.through_ipcw - implied.through_ipcw
    return Statistic(seen.value - implied.value, through_ipcw, -implied.direct)


def _fitted_rows(scored: Scored) -> Bools:
    """Risks of exactly 0 or 1 have no logit, and take no part."""
    return scored.rows.is_known & (scored.risk > 0) & (scored.risk < 1)


def _overlap(score: Floats, is_case: Bools) -> bool:
    cases, others = score[is_case], score[~is_case]
    if not (cases.size and others.size):
        return False
    return bool(cases.max() > others.min() and others.max() > cases.min())


def _for_all_rows(influence: Floats, rows: Bools) -> Floats:
    found, places = np.zeros((len(influence), len(rows))), np.flatnonzero(rows)
    for own, values in zip(found, influence, strict=True):
        own[places] = values
    return found
