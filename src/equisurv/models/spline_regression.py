"""A regression with a penalised smooth term for each number, and a ridge on any other term."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import Split
from equisurv.models.predictor import Predictor
from equisurv.models.regressions import HELD, Regression, completed, is_rare_competing_cause
from equisurv.models.spec import ModelSpec
from equisurv.models.spline_basis import WAVES, SplineBasis
from equisurv.stats.cox_regression import CoxFit, PartialLikelihood
from equisurv.stats.intervals import Z
from equisurv.stats.ridge_choice import Prior, choose_ridge, information_scale
from equisurv.stats.risk_sets import RiskSets

MANY_TERMS = 40
_ROWS_TO_CHOOSE_ON = 30_000
_CHUNK_ROWS = 50_000
# For slopes and levels, for waves, and for an image: all such terms' variance of the log hazard,
# and `Prior.pooling`.
_EXPECTED_VARIANCE, _POOLING = np.array([0.4, 0.1, 2.0]), np.array([15.0, 8.0, 1.0])
_IMAGE = 2


@dataclass(frozen=True)
class SplinePredictor(Predictor):
    """Its terms are against the average patient, and the same at every horizon."""

    @cached_property
    def basis(self) -> SplineBasis:
        return SplineBasis.from_arrays(self.weights, self.widths)

    def design(self, x: Floats) -> Floats:
        return self.basis.design(x)

    def outputs(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) // _CHUNK_ROWS + 1)
        return np.vstack([Predictor.outputs(self, chunk) for chunk in chunks])

    def centred_on(self, x: Floats) -> Predictor:
        means = [columns.mean(axis=1, dtype=float) for columns in self.basis.columns(x)]
        return replace(self, centres=np.concatenate(means))

    def contributions(self, x: Floats) -> Floats:
        parts = (self.design(x) - self._centres) * self.coefficients[:, 0]
        starts = np.flatnonzero(np.diff(self.basis.terms, prepend=-1))
        return np.add.reduceat(parts, starts, axis=1)[..., None].repeat(len(self.horizons), axis=2)

    def bands(self, x: Floats, owners: Ints) -> Floats:
        """Pointwise 95% intervals."""
        centred, owner = self.design(x) - self._centres, owners[self.basis.terms]
        found = np.empty((3, len(x), owners.max() + 1, len(self.horizons)))
        for covariate in range(owners.max() + 1):
            own = np.flatnonzero(owner == covariate)
            middle, margin = centred[:, own] @ self.coefficients[own, 0], np.nan
            if self.covariance is not None:
                spread = centred[:, own] @ self.covariance[0][np.ix_(own, own)]
                margin = Z * np.sqrt((spread * centred[:, own]).sum(axis=1).clip(min=0))
            found[:, :, covariate] = np.array([middle, middle - margin, middle + margin])[..., None]
        return found


def fit_basis(split: Split) -> SplineBasis:
    rows = split.train
    return SplineBasis.fit(rows.x, split.widths, Patients(rows.clusters, split.min_group))


def fit_splines(spec: ModelSpec, split: Split, basis: SplineBasis | None = None) -> Predictor:
    rows, basis = split.train, basis or fit_basis(split)
    is_strong = np.ones(len(split.widths), dtype=bool)
    if len(split.widths) > MANY_TERMS:
        is_strong = _stands_out(basis, rows.x, rows.outcome, split.causes)
        basis = basis.with_waves_for(set(np.flatnonzero(is_strong)))
    design, is_image = basis.design(rows.x), split.is_image
    solved: list[tuple[Floats, Floats]] = []
    for cause in range(1, 1 + split.causes):
        if is_rare_competing_cause(split, cause):
            solved.append((np.zeros(design.shape[1]), np.full(design.shape[1], HELD)))
        else:
            regression = Regression(spec, design, rows.outcome, cause)
            solved.append(_solve(regression, basis, is_strong | is_image, is_image))
    coefficients, ridge = np.transpose(solved, (1, 2, 0))
    weights = basis.arrays() | {"weight0": coefficients[None], "ridge": ridge}
    model = SplinePredictor.of(spec, split, weights)
    return completed(model, rows, design @ coefficients.astype(np.float32))


def _stands_out(basis: SplineBasis, x: Floats, outcome: Outcome, causes: int) -> np.ndarray:
    """The terms with a column whose score test, taken alone, is beyond what so many would give."""
    strength = np.zeros(len(basis.widths))
    for cause in range(causes):
        likelihood = PartialLikelihood(RiskSets.of_cause(outcome, 1 + cause), "breslow")
        residuals = CoxFit(likelihood, np.zeros((1, len(x))), 0, np.zeros(1)).residuals
        for term, columns in enumerate(basis.columns(x)):
            parts = (columns - columns.mean(axis=1, keepdims=True)) * residuals
            scores = parts.sum(axis=1) ** 2 / (parts**2).sum(axis=1).clip(min=1e-12)
            strength[term] = max(strength[term], scores.max())
    by_chance = 2 * np.log((1 + WAVES) * len(strength))
    return strength > max(by_chance, np.sort(strength)[-MANY_TERMS - 1])


def _solve(
    regression: Regression, basis: SplineBasis, is_strong: np.ndarray, is_image: np.ndarray
) -> tuple[Floats, Floats]:
    """The coefficients and their ridges. Terms that are not strong share one ridge."""
    keys = np.where(is_strong[basis.terms], 2 * basis.terms + basis.is_wave, -2)
    kinds, term = np.unique(keys, return_inverse=True)
    x, own_term, to_columns = _within_row_span(regression.x, term)
    kind = np.where((kinds >= 0) & is_image[kinds // 2], _IMAGE, kinds % 2)
    variances = _EXPECTED_VARIANCE / [len(is_strong), len(is_strong), 1]
    prior = Prior(own_term, kind, variances, _POOLING)
    on_sample = regression = replace(regression, x=x)
    if len(x) > _ROWS_TO_CHOOSE_ON:
        sample = np.sort(np.random.default_rng(0).permutation(len(x))[:_ROWS_TO_CHOOSE_ON])
        on_sample = replace(regression, x=x[sample], outcome=regression.outcome.take(sample))
    ridge, start = choose_ridge(on_sample.fit, prior, information_scale(on_sample.sets))
    of_term = ridge[np.unique(own_term, return_index=True)[1]]
    return to_columns(regression.fit(ridge, start).coefficients), of_term[term]


def _within_row_span(design: Floats, term: Ints) -> tuple[Floats, Ints, Callable[[Floats], Floats]]:
    """The design with no term wider than it is long, each column's term, and the way back.

    Under one ridge, a term's coefficients lie in the span of the rows.
    """
    wide = np.flatnonzero(np.bincount(term) > len(design))
    if not wide.size:
        return design, term, lambda coefficients: coefficients
    is_kept = ~np.isin(term, wide)
    factors = [np.linalg.qr(design[:, term == each].T.astype(float)) for each in wide]
    own_term = np.append(term[is_kept], wide.repeat(len(design)))

    def to_columns(found: Floats) -> Floats:
        coefficients = np.empty(len(term))
        coefficients[is_kept] = found[: is_kept.sum()]
        for each, factor in zip(wide, factors, strict=True):
            coefficients[term == each] = factor.Q @ found[own_term == each]
        return coefficients

    return np.hstack([design[:, is_kept], *(each.R.T for each in factors)]), own_term, to_columns
