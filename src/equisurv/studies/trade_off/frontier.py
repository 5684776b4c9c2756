"""Every mitigation on one cohort: its measures, and what it changes in each group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools
from equisurv.core.names import BASES
from equisurv.metrics.catalogue import RISK_CHANGES, TRADED
from equisurv.metrics.evaluation import Evaluation
from equisurv.mitigation.changes import BeforeAndAfter, TestedGroups, group_changes
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.maps import apply_map
from equisurv.mitigation.methods import MAPS
from equisurv.mitigation.uneven_follow_up import weighted_for
from equisurv.models.encoded_rows import EncodedRows, Split
from equisurv.stats.censoring_predictors import Censoring
from equisurv.studies.held_out import evaluation_of
from equisurv.studies.prediction_files import HeldOut, grouped


@dataclass(frozen=True)
class Variant:
    """One method at one weight. `base` is its unmitigated model, if it has one."""

    method: str
    weight: float
    base: str | None
    fits: Sequence[HeldOut]


@dataclass(frozen=True)
class SplitEvaluations:
    """`shifted` are the test rows, marked by `is_shifted`, that are unlike the training rows."""

    validation: Evaluation
    test: TestedGroups
    shifted: Evaluation | None
    is_shifted: Bools

    @classmethod
    def of(cls, split: Split, alpha: float, as_in_paper: bool, censoring: Censoring) -> Self:
        is_shifted = split.test.is_shifted
        both, shifted = evaluation_of(split, split.test, alpha, as_in_paper, censoring), None
        if is_shifted.any():
            # The training rows say nothing of how the shifted ones are censored.
            shifted = replace(both.take(is_shifted), training=None)
        groups, patients = split.test.crossed[~is_shifted], split.test.patient[~is_shifted]
        test = TestedGroups(both.take(~is_shifted), split.crossed_names, groups, patients)
        validation = evaluation_of(split, split.validation, alpha, as_in_paper, censoring)
        return cls(validation, test, shifted, is_shifted)

    def measure(self, fit: HeldOut, chosen_by: Sequence[str]) -> dict[str, dict[str, float]]:
        names = list(
            dict.fromkeys([*self.validation.study_measures, *self.validation.among(TRADED)])
        )
        found = {
            "validation": self.validation.values(chosen_by, fit.validation),
            "test": self.test.evaluation.values(names, fit.test.take(~self.is_shifted)),
        }
        if self.shifted:
            found["shifted"] = self.shifted.values(names, fit.test.take(self.is_shifted))
        return found

    def pair(self, before: HeldOut, after: HeldOut) -> BeforeAndAfter:
        rows = ~self.is_shifted
        return BeforeAndAfter(self.test, before.test.take(rows), after.test.take(rows))


def all_variants(
    trained: Mapping[str, Sequence[HeldOut]],
    compared: Mapping[str, Sequence[HeldOut]],
    after_training: Mapping[str, Sequence[float]],
    censoring: Censoring = "risk",
) -> list[Variant]:
    """`trained` are the bases and the methods in training; `compared` are a study's models."""
    bases = {name: trained[name] for name in BASES if name in trained}
    mapped = _mapped_variants(bases, after_training, censoring)
    return [*_trained_variants(trained, compared), *mapped]


def trace(
    variants: Sequence[Variant],
    *,
    chosen_by: Sequence[str],
    alpha: float,
    as_in_paper: bool,
    censoring: Censoring = "risk",
) -> dict[str, list[dict[str, Any]]]:
    """Records of measures for each seed and part, and of each group's changes on the test rows.

    On validation rows only the measures in `chosen_by` are computed.
    """
    bases = {each.method: each.fits for each in variants if each.method in BASES}
    splits = [
        SplitEvaluations.of(fit.split, alpha, as_in_paper, censoring) for fit in bases["plain"]
    ]
    measures, changes = [], []
    for variant in variants:
        known = {"method": variant.method, "weight": variant.weight, "base": variant.base}
        for fit, split in zip(variant.fits, splits, strict=True):
            # A model with no base is not chosen among, and may have trained on validation rows.
            for part, values in split.measure(fit, chosen_by if variant.base else ()).items():
                measures.append(known | {"seed": fit.split.seed, "rows": part} | values)
        if variant.base and variant.base != variant.method:
            pairs = list(
                map(SplitEvaluations.pair, splits, bases[variant.base], variant.fits, strict=True)
            )
            changes += [known | row for row in group_changes(pairs, RISK_CHANGES)]
    return {"measures": measures, "changes": changes}


def _trained_variants(
    trained: Mapping[str, Sequence[HeldOut]], compared: Mapping[str, Sequence[HeldOut]]
) -> Iterator[Variant]:
    for method, fits in trained.items():
        base = method if method in BASES else "plain"
        for weight, own in grouped(fits, lambda fit: fit.fairness_weight).items():
            yield Variant(method, weight, base, own)
    for model, fits in compared.items():
        yield Variant(model, fits[0].fairness_weight, None, fits)


def _mapped_variants(
    bases: Mapping[str, Sequence[HeldOut]],
    after_training: Mapping[str, Sequence[float]],
    censoring: Censoring,
) -> Iterator[Variant]:
    for base, fits in bases.items():
        plain = [learning_rows(fit, censoring) for fit in fits]
        for method, weights in after_training.items():
            if base == "ensemble" or (base, method) == ("additive", "rank_map"):
                name = method if base == "ensemble" else f"{base}_{method}"
                samples = plain
                if method == "multicalibration":
                    samples = [learning_rows(fit, censoring, method) for fit in fits]
                for weight in weights or [0.0]:
                    maps = [MAPS[method].learn(sample, weight) for sample in samples]
                    yield Variant(name, weight, base, list(map(_mapped, fits, maps, strict=True)))


def learning_rows(fit: HeldOut, censoring: Censoring, method: str = "") -> LearningRows:
    """A map never learns by the paper's weights, however it is measured afterwards."""
    split, rows = fit.split, fit.split.validation
    evaluation = evaluation_of(split, rows, 0, as_in_paper=False, censoring=censoring)
    # `weighted_for` allows for late recruits, in the one method that could tell them apart.
    evaluation = replace(evaluation, follow_up_predictors=())
    return LearningRows.of(
        weighted_for(method, evaluation),
        fit.validation,
        rows.crossed,
        len(split.crossed_names),
        covariates=_columns(split, rows),
    )


def _mapped(fit: HeldOut, mapping: Any) -> HeldOut:
    validation = apply_map(
        mapping,
        fit.validation,
        fit.split.validation.crossed,
        _columns(fit.split, fit.split.validation),
    )
    test = apply_map(mapping, fit.test, fit.split.test.crossed, _columns(fit.split, fit.split.test))
    return replace(fit, validation=validation, test=test)


def _columns(split: Split, rows: EncodedRows) -> pd.DataFrame:
    """The encoded covariates but for an image, and the attributes, for multicalibration."""
    x = np.delete(rows.x, split.image_columns, axis=1) if split.is_image.any() else rows.x
    return pd.DataFrame(np.hstack([x, rows.attributes])).rename(columns=str)
