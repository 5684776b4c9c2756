"""A fitted model of any kind: encoded rows in, survival out."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.notes import warn
from equisurv.io.tensors import under
from equisurv.models.curve_knots import CauseKnots
from equisurv.models.encoded_rows import Split
from equisurv.models.horizon_times import (
    check_horizon_times,
    describe_unusable_times,
    find_unusable_times,
)
from equisurv.models.links import LINKS, Curves, LogitLink
from equisurv.models.spec import ModelSpec
from equisurv.stats.cox_regression import Baseline, InterpolatedBaseline

if TYPE_CHECKING:
    from equisurv.models.neural.ensemble import Ensemble

_OPTIONAL = ("centres", "shift", "covariance", "incidence_correction")


@dataclass(frozen=True)
class Predictor:
    """An ensemble of one or more members. Their outputs are averaged before the link."""

    spec: ModelSpec
    widths: list[int]
    blocks: list[list[int]]
    horizons: Floats
    weights: dict[str, np.ndarray]
    # A column for each cause: the baseline hazard of a Cox model, else the cohort's own.
    baseline: Baseline
    # Additive models: each member's mean term on the training rows, (members, covariates, outputs).
    centres: Floats | None = None
    shift: Floats | None = None  # added to the outputs
    # Exact models: for each cause, of the coefficients and then of the intercept, or of the log
    # baseline hazard at each horizon.
    covariance: Floats | None = None
    # Cox models of two causes whose steps are merged: see `HazardLink.fit_correction`.
    incidence_correction: Floats | None = None
    # Networks of formats 1 and 2 predict at times that are not horizons, with a warning.
    allows_any_time: bool = False
    # For each cause, the knots to which saving reduces the baseline. They are not packed.
    curve_knots: list[CauseKnots] | None = None

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        split: Split,
        weights: dict[str, np.ndarray],
        blocks: list[list[int]] | None = None,
    ) -> Self:
        """As yet without a baseline."""
        baseline = Baseline(np.zeros(0), np.zeros((0, split.causes)))
        return cls(spec, split.widths, blocks or [], np.array(split.horizons), weights, baseline)

    @property
    def causes(self) -> int:
        return self.baseline.hazard.shape[1]

    @property
    def link(self) -> LogitLink:
        return LINKS[self.spec.loss](self.horizons, self.baseline, self.incidence_correction)

    @property
    def has_interpolated_baseline(self) -> bool:
        return isinstance(self.baseline, InterpolatedBaseline)

    @property
    def is_horizon_only(self) -> bool:
        """Whether `curves` raises InputError at any time that is not in `get_usable_times`."""
        return not (self.spec.fits_whole_curves or self.allows_any_time)

    def get_usable_times(self, origin: float) -> Floats:
        """Return the horizons, and `origin` unless the training rows had events at that time."""
        return (
            self.horizons if self.baseline.at(origin).any() else np.union1d(origin, self.horizons)
        )

    @cached_property
    def _ensemble(self) -> Ensemble:
        from equisurv.models.neural.ensemble import Ensemble, build_network

        network = build_network(
            self.spec, self.widths, len(self.horizons), self.blocks, self.causes
        )
        copies = len(self.widths) if self.blocks else len(self.horizons)
        return Ensemble(network, self.weights, copies * max([*self.spec.hidden, 1]))

    @property
    def coefficients(self) -> Floats:
        """A linear model's, with shape (encoded columns, causes)."""
        return self.weights["weight0"].mean(axis=0).astype(float)

    @property
    def uses_firth(self) -> bool:
        """Whether a linear model was fitted with Firth's penalty, for any cause."""
        return bool(np.any(self.weights.get("is_separated", False)))

    def design(self, x: Floats) -> Floats:
        """The columns that `coefficients` multiply."""
        return x

    def outputs(self, x: Floats) -> Floats:
        """What the link takes, with shape (rows, outputs)."""
        if self.spec.is_exact:
            return np.einsum("ij,jk->ik", self.design(x), self.coefficients) + self._shift
        return self._ensemble.outputs(x) + self._shift

    def representation(self, x: Floats) -> Floats:
        """The last hidden layer of a dense network's first member."""
        return self._ensemble.representation(x)

    def curves(self, x: Floats, times: Floats | None = None) -> Curves:
        """At the horizons, or at `times`. They never rise along a row."""
        if times is None:
            return self.link.at_horizons(self.outputs(x))
        if not self.spec.fits_whole_curves:
            self._check_times(times[self.baseline.at(times).any(axis=1)])
        return self.link.at_times(self.outputs(x), times)

    def _check_times(self, times: Floats) -> None:
        if self.is_horizon_only:
            check_horizon_times(times, self.horizons)
        elif len(unusable_times := find_unusable_times(times, self.horizons)):
            warn([describe_unusable_times(unusable_times, self.horizons)])

    def survival(self, x: Floats) -> Floats:
        """One minus the risk of the event, with shape (rows, horizons)."""
        return self.curves(x).without_event

    def score(self, x: Floats) -> Floats:
        """Higher for sooner events."""
        return self.link.score(self.outputs(x))

    def member_contributions(self, x: Floats) -> Floats:
        """Centred terms, with shape (rows, members, covariates, horizons)."""
        terms = self._ensemble.terms(x, lambda terms: terms.swapaxes(0, 1)) - self._centres
        return terms[..., : len(self.horizons)]

    def bands(self, x: Floats, owners: Ints) -> Floats:
        """The members' mean and middle 95%, with shape (3, rows, covariates, horizons).

        `owners` gives each term's covariate.
        """
        members = by_owner(self.member_contributions(x), owners)
        return np.array([members.mean(axis=1), *np.percentile(members, [2.5, 97.5], axis=1)])

    def converted(self, convert: Callable[[Predictor], Predictor]) -> Predictor:
        """With `convert` applied to it, or to each model that it is made of."""
        return convert(self)

    def contributions(self, x: Floats) -> Floats:
        """Shape (rows, covariates, horizons). With `intercept`, they add up to logit `survival`."""
        means = self._ensemble.terms(x, lambda terms: terms.mean(axis=0))
        return (means - self._centres.mean(axis=0))[..., : len(self.horizons)]

    @property
    def intercept(self) -> Floats:
        by_member = self.weights["bias"][:, 0] + self._centres.sum(axis=1)
        return (by_member.mean(axis=0) + self._shift)[: len(self.horizons)]

    def centred_on(self, x: Floats) -> Predictor:
        sums = self._ensemble.terms(x, lambda terms: terms.sum(axis=1)[None])
        return replace(self, centres=sums.sum(axis=0) / len(x))

    @property
    def _shift(self) -> Floats | float:
        return 0.0 if self.shift is None else self.shift

    @property
    def _centres(self) -> Floats:
        assert self.centres is not None
        return self.centres

    def pack(self, prefix: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {f"{prefix}network/{name}": values for name, values in self.weights.items()}
        arrays[f"{prefix}baseline_times"], arrays[f"{prefix}baseline_hazard"] = self.baseline
        for name in _OPTIONAL:
            if (values := getattr(self, name)) is not None:
                arrays[prefix + name] = values
        about: dict[str, Any] = {
            "spec": asdict(self.spec),
            "widths": self.widths,
            "blocks": self.blocks,
        }
        about["horizons"] = self.horizons.tolist()
        about["has_interpolated_baseline"] = self.has_interpolated_baseline
        about["allows_any_time"] = self.allows_any_time
        return arrays, about

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], about: dict[str, Any], prefix: str = "") -> Self:
        own, horizons = under(prefix, arrays), np.array(about["horizons"], dtype=float)
        # A model that was saved without these had Breslow's ties, and one cause.
        spec = ModelSpec(**{"ties": "breslow"} | about["spec"])
        shape = spec, about["widths"], about["blocks"], horizons
        times = own["baseline_times"]
        baseline_type = InterpolatedBaseline if about.get("has_interpolated_baseline") else Baseline
        baseline = baseline_type(times, own["baseline_hazard"].reshape(len(times), -1))
        optional_fields: dict[str, Any] = {name: own.get(name) for name in _OPTIONAL}
        optional_fields["allows_any_time"] = about.get("allows_any_time", True)
        return cls(*shape, under("network/", own), baseline, **optional_fields)


def by_owner(terms: Floats, owners: Ints) -> Floats:
    """Add up each covariate's terms, along the last axis but one. Its own term comes first."""
    count = owners.max() + 1
    merged = terms[..., :count, :].copy()
    merged[..., owners[count:], :] += terms[..., count:, :]
    return merged
