"""Slow, plain definitions that the fast code is tested against."""

from itertools import combinations, permutations

import numpy as np
from sklearn.metrics.pairwise import cosine_distances


def kaplan_meier(time, event, horizon):
    survival = 1.0
    for moment in np.unique(time[event & (time <= horizon)]):
        survival *= 1 - np.sum(event & (time == moment)) / np.sum(time >= moment)
    return survival


def leave_one_out(time, event, horizons):
    n = len(time)
    return np.array(
        [
            [
                n * kaplan_meier(time, event, horizon)
                - (n - 1) * kaplan_meier(np.delete(time, row), np.delete(event, row), horizon)
                for horizon in horizons
            ]
            for row in range(n)
        ]
    )


def antolini(time, event, survival, horizons, weights):
    score = pairs = 0.0
    for i, j in permutations(range(len(time)), 2):
        column = max(np.sum(np.asarray(horizons) <= time[i]) - 1, 0)
        mine, theirs = survival[i, column], survival[j, column]
        if time[i] == time[j] and event[i] and event[j]:
            value = 1 if mine == theirs else 0.5
        elif time[i] <= time[j] and event[i]:
            value = 0.5 if mine == theirs else mine < theirs
        elif time[i] == time[j] and event[j]:
            value = 0.5 if mine == theirs else mine > theirs
        else:
            continue
        score += value * weights[i] * weights[j]
        pairs += weights[i] * weights[j]
    return score / pairs if pairs else np.nan


def pairwise_fairness(survival, X, time, event, groups, alpha, weights):
    """F_I, F_CI and F_CG."""
    distance = cosine_distances(X)
    everyone = censored = within = pairs = 0.0
    for i, j in combinations(range(len(time)), 2):
        weight = weights[i] * weights[j]
        hinge = (
            weight * np.maximum(abs(survival[i] - survival[j]) - alpha * distance[i, j], 0).mean()
        )
        everyone, pairs = everyone + hinge, pairs + weight
        lost, died = (j, i) if event[i] else (i, j)
        if event[i] != event[j] and time[lost] <= time[died]:
            censored += hinge
            within += hinge * (groups[i] == groups[j])
    divisor = weights[event].sum() * weights[~event].sum()
    return everyone / pairs, censored / divisor, within / divisor
