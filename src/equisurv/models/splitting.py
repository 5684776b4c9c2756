"""Dividing a cohort at random, stratified by group and event, and encoding the parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints
from equisurv.core.cohort import Cohort
from equisurv.core.errors import InputError
from equisurv.core.groups import intersect
from equisurv.core.horizons import QUARTILES, default_horizons, usable_horizons
from equisurv.core.limits import check_cells
from equisurv.core.outcome import Outcome
from equisurv.core.time_origin import check_no_gap
from equisurv.models.encoded_rows import PARTS, EncodedRows, Split
from equisurv.models.encoding import Encoder
from equisurv.stats.censoring_predictors import covariate_scores
from equisurv.stats.partition import assign_parts


def split_cohort(
    cohort: Cohort,
    seeds: Sequence[int],
    *,
    validation: float,
    test: float,
    folds: bool = False,
    by_site: bool = False,
    quantiles: Sequence[float] = QUARTILES,
    times: Sequence[float] | None = None,
) -> list[Split]:
    """A split for each seed. Horizons are `times`, or else `quantiles` of the training times.

    With `folds`, successive seeds test on different rows, as in cross-validation. With `by_site`,
    each of the cohort's sites is a split's test, and the seeds count up from the first.
    """
    attributes, levels = cohort.attributes, cohort.levels
    named = {
        name: cohort.protected[name].cat.rename_categories([f"{name}={each}" for each in labels])
        for name, labels in levels.items()
    }
    groupings = cohort.groups.cat, intersect(pd.DataFrame(named)).cat
    group, crossed = (each.codes.to_numpy(np.int64) for each in groupings)
    names, crossed_names = (list(each.categories) for each in groupings)
    requested = (
        None if times is None else usable_horizons(times, cohort.outcome, cohort.about.time_origin)
    )
    shares = (1 - validation - test, validation, test)
    people = cohort.patients
    patient = np.arange(len(cohort)) if people.unit_ids is None else people.unit_ids

    # Ridges are sized for rows that weigh 1 on average.
    outcome = replace(cohort.outcome, weight=cohort.outcome.weight / cohort.outcome.weight.mean())
    scores: Floats = np.zeros((len(cohort), 0))
    if test and not outcome.is_label:
        scores = _covariate_scores(cohort, outcome)

    is_shifted = cohort.is_shifted

    def encoded(x: Floats, at: Ints) -> EncodedRows:
        groups = group[at], crossed[at], attributes[at]
        return EncodedRows(
            x[at], outcome.take(at), *groups, at, patient[at], scores[at], is_shifted[at]
        )

    def one(seed: int) -> Split:
        if by_site:
            parts = _without_site(cohort, seed - seeds[0], shares, seed, requested)
        else:
            parts = cohort_parts(cohort, shares, seed, folds)
        rows = [np.flatnonzero(parts == part) for part in range(len(PARTS))]
        is_short = any(share and not len(at) for share, at in zip(shares, rows, strict=True))
        if is_short or not cohort.event[rows[0]].any():
            size = f"{len(cohort):,} rows with {cohort.event.sum():,} events"
            raise InputError(f"{size} are too few to split.")
        encoder, x = _encoded(cohort, rows[0])
        horizons = requested
        if horizons is None:
            horizons = default_horizons(cohort.time[rows[0]], quantiles)
            check_no_gap(cohort.outcome, horizons[-1])
        train, held_back, tested = (encoded(x, at) for at in rows)
        return Split(
            seed=seed,
            horizons=horizons.tolist(),
            widths=encoder.widths,
            encoder=encoder.to_json(),
            levels=levels,
            groups=names,
            crossed_names=crossed_names,
            train=train,
            validation=held_back,
            test=tested,
            min_group=people.min_group,
            causes=1 + outcome.has_competing,
            is_net_risk=cohort.about.is_net_risk,
        )

    sites = len(cohort.extras["site"].cat.categories) if by_site else 0
    return _align([one(seed) for seed in range(seeds[0], seeds[0] + sites) or seeds])


def _covariate_scores(cohort: Cohort, outcome: Outcome) -> Floats:
    encoder, x = _encoded(cohort, np.arange(len(cohort)))
    if encoder.image:  # their ridge is sized for columns that each vary as much as a number
        x[:, encoder.image_columns] *= np.sqrt(encoder.image.width)
    return covariate_scores(outcome, x)


def _encoded(cohort: Cohort, training: Ints) -> tuple[Encoder, Floats]:
    about = cohort.about
    schema = about.schema if about.models_missing else None
    encoder = Encoder.fit(cohort.covariates.iloc[training], about.fills, schema)
    check_cells(len(cohort), sum(encoder.widths) - (encoder.image.width if encoder.image else 0))
    return encoder, encoder.encode(cohort.covariates)


def cohort_parts(cohort: Cohort, shares: Sequence[float], seed: int, folds: bool) -> Ints:
    """Each row's place in PARTS, or -1 for none.

    Rows marked `shifted` are only tested on: in every split, or with `folds` in one.
    """
    strata = _strata(cohort)
    patients, is_free = cohort.patients.unit_ids, ~cohort.is_shifted
    parts = np.full(len(cohort), PARTS.index("test"))
    if folds:
        count, fold = max(round(1 / shares[2]), 2), np.empty(len(cohort), dtype=int)
        for rows in filter(np.any, (is_free, ~is_free)):
            ids = None if patients is None else patients[rows]
            fold[rows] = assign_parts(strata[rows], [1 / count] * count, seed // count, ids)
        parts[fold != seed % count] = -1
        is_free &= fold != seed % count
        shares = [share / (1 - shares[2]) for share in shares[:2]]
    parts[is_free] = assign_parts(
        strata[is_free], shares, seed, cohort.patients.take(is_free).unit_ids
    )
    return parts


def _without_site(
    cohort: Cohort, site: int, shares: Sequence[float], seed: int, horizons: Floats | None
) -> Ints:
    """Each row's place in PARTS. A tested patient's rows at other sites have none."""
    sites, ids = cohort.extras["site"].cat, cohort.patients.unit_ids
    is_test = (sites.codes == site).to_numpy()
    is_free = ~is_test if ids is None else ~np.isin(ids, ids[is_test])
    outcome, name = cohort.outcome.take(is_free), sites.categories[site]
    if not outcome.event.any():
        raise InputError(
            f"Without the site '{name}' and its patients, no event is left to learn from."
        )
    if horizons is not None and outcome.time.max() < horizons[-1]:
        raise InputError(
            f"Only the site '{name}' is followed to time {horizons[-1]:g}. Use an earlier horizon."
        )
    parts, own = np.where(is_test, PARTS.index("test"), -1), np.divide(shares[:2], sum(shares[:2]))
    parts[is_free] = assign_parts(
        _strata(cohort)[is_free], own.tolist(), seed, cohort.patients.take(is_free).unit_ids
    )
    return parts


def _strata(cohort: Cohort) -> Ints:
    return 3 * cohort.groups.cat.codes.to_numpy(np.int64) + cohort.outcome.cause


def _align(splits: list[Split]) -> list[Split]:
    """Give all splits the same shapes, so that one stack of networks can fit them.

    A rare level may miss one seed's training rows. That seed gets a column of zeros in its place.
    """
    widths = np.max([split.widths for split in splits], axis=0)
    horizons = min(len(split.horizons) for split in splits)

    def aligned(split: Split) -> Split:
        gaps = np.repeat(np.cumsum(split.widths), widths - split.widths)
        padded = {
            part: replace(rows, x=np.insert(rows.x, gaps, 0, axis=1)) if gaps.size else rows
            for part, rows in zip(PARTS, (split.train, split.validation, split.test), strict=True)
        }
        return replace(split, widths=widths.tolist(), horizons=split.horizons[:horizons], **padded)  # type: ignore[arg-type]

    return [aligned(split) for split in splits]
