"""Fit the simulated SEER cohort to the paper's Table 6, and print its parameters."""

import numpy as np

from equisurv.datasets.simulated import PARAMETERS, Race, simulate_seer

# Share censored, event quartiles and censoring quartiles.
TABLE_6 = {
    "white": (0.75, (10, 19, 37), (33, 86, 150)),
    "black": (0.65, (9, 16, 29), (29, 81, 146)),
    "asian": (0.79, (11, 19, 34), (22, 67, 131)),
    "hispanic": (0.76, (11, 19, 35), (29, 81, 152)),
}


def improve(race: Race, target: tuple, time: np.ndarray, event: np.ndarray) -> Race:
    """Move each parameter by the error in the figure that it mostly controls."""
    censored, event_quartiles, censoring_quartiles = target
    # Spreading each month over its width makes the quartiles change smoothly.
    smooth = time + np.random.default_rng(0).uniform(-0.5, 0.5, len(time))
    errors = np.log(event_quartiles / np.percentile(smooth[event], [25, 50, 75]))
    follow_up_errors = censoring_quartiles - np.percentile(smooth[~event], [25, 50, 75])
    return Race(
        race.patients,
        round(float(race.log_odds_uncured + 4 * (1 - censored - event.mean())), 3),
        round(float(race.log_median_months + errors.mean()), 3),
        round(float(race.spread + (errors[2] - errors[0]) / 3), 3),
        tuple((race.censoring_quartiles + 0.7 * follow_up_errors).round(1).tolist()),
    )


if __name__ == "__main__":
    parameters = dict(PARAMETERS)
    for _ in range(15):
        cohort = simulate_seer(400_000, seed=1, parameters=parameters)
        for name, target in TABLE_6.items():
            rows = (cohort.covariates["race"] == name).to_numpy()
            parameters[name] = improve(
                parameters[name], target, cohort.time[rows], cohort.event[rows]
            )
    for name, race in parameters.items():
        print(f'    "{name}": Race{tuple(race)},')
