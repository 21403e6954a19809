"""Outcomes and forecasts that are so far from the rest of their row that they may be mistakes."""

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.hindsight.yardsticks import awake_median

# An error is suspect at this many times the size that nine in ten of that expert's errors stay under.
FAR = 15
FEWEST_ROWS = 5


def find_suspects(
    forecasts: FloatArray, outcomes: FloatArray, series: IntArray
) -> list[tuple[int, int | None, float, float]]:
    """Each suspect's row, its expert (None for the outcome), its value, and what the rest of the row says.

    `forecasts` are shaped (rows, levels, experts). They come furthest first.
    """
    middle = awake_median(forecasts)
    expected = pd.DataFrame(middle).median(axis=1).to_numpy() if middle.shape[1] > 1 else middle[:, 0]
    is_known = ~np.isnan(outcomes)
    distances = abs(forecasts - np.where(is_known, outcomes, expected)[:, None, None])
    errors = np.fmax.reduce(distances, axis=1)
    # Exact forecasts, such as of no sales, say nothing about how large a miss may be.
    misses = pd.DataFrame(np.where(is_known[:, None] & (errors > 0), errors, np.nan)).groupby(series)
    usual = (
        misses.quantile(0.9, interpolation="lower").where(misses.count() >= FEWEST_ROWS).to_numpy()[series]
    )
    is_far = (ratios := errors / usual) > FAR
    found: list[tuple[float, int, int | None, float, float]] = []
    for t in np.flatnonzero(is_far.any(axis=1)).tolist():
        ratio = np.nanmin(errors[t]) / np.nanmin(usual[t])
        if is_known[t] and ratio > FAR:
            found.append((ratio, t, None, outcomes[t], expected[t]))
        elif 2 * is_far[t].sum() <= (~np.isnan(errors[t])).sum() or not is_known[t]:
            # A forecast that agrees with the other forecasts is no mistake, however wrong they all were.
            apart = np.fmax.reduce(abs(forecasts[t] - middle[t, :, None]), axis=0) > errors[t] / 3
            for k in np.flatnonzero(is_far[t] & apart).tolist():
                value = forecasts[t, np.nanargmax(distances[t, :, k]), k]
                found.append((ratios[t, k], t, k, value, outcomes[t] if is_known[t] else expected[t]))
    return [each[1:] for each in sorted(found, key=lambda each: -each[0])]
