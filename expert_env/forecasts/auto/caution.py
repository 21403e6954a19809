"""How "auto" shrugs off a wild forecast or outcome, and still believes a surprise that is real."""

import math
from typing import Any

from expert_env.array_types import FloatArray
from expert_env.forecasts.auto.tallies import ISSUED, confidences
from expert_env.numerics import greater, inline_kernel, kernel, largest, lesser

# An error counts for at most CUT times the recent largest, which fades by PEAK_KEPT a row.
CUT, PEAK_KEPT, SURPRISE_KEPT = 2.0, 0.99, 0.9995
# A forecast sits out if it is WILD times further from the others than the blend has ever missed by.
WILD = 10.0
# Nothing is doubted in this many first rows. If one of them dwarfs the rest, learning starts again.
WARM_UP = 4


@inline_kernel
def trusted(totals: Any, work: Any, forecasts: FloatArray, awake: FloatArray) -> float:
    """Write the confidences with which a level is issued. Returns one trusted forecast, or NaN if none is."""
    if not confidences(forecasts, awake, work.confidence):
        return math.nan
    centre, is_odd = _steadiest(forecasts, work.confidence, totals.peak), False
    if totals.n_rows >= WARM_UP and not work.is_bounded:
        for k in range(forecasts.size):
            is_odd |= abs(forecasts[k] - centre) > WILD / 2 * greater(totals.peak[k], totals.record)
    return _bench_wild(totals, forecasts, work.confidence) if is_odd else centre


@inline_kernel
def _steadiest(forecasts: FloatArray, confidence: FloatArray, peak: FloatArray) -> float:
    least, found = math.inf, math.nan
    for k in range(confidence.size):
        if confidence[k] > 0 and peak[k] < least:
            least, found = peak[k], forecasts[k]
    return found


@kernel
def _bench_wild(totals: Any, forecasts: FloatArray, confidence: FloatArray) -> float:
    """Take the confidence from forecasts that are wildly far from the median one."""
    median, usual, last = math.inf, 0.0, totals.last_outcome
    for j in range(confidence.size):
        n_below = n_above = n_awake = 0
        for k in range(confidence.size):
            n_awake += int(confidence[k] > 0)
            n_below += int(confidence[k] > 0 and forecasts[k] < forecasts[j])
            n_above += int(confidence[k] > 0 and forecasts[k] > forecasts[j])
        is_middle = confidence[j] > 0 and 2 * max(n_below, n_above) <= n_awake
        if is_middle and abs(forecasts[j] - last) < abs(median - last):  # The last outcome settles a tie.
            median, usual = forecasts[j], greater(totals.peak[j], totals.record)
    for k in range(confidence.size):
        if abs(forecasts[k] - median) > WILD * greater(totals.peak[k], usual):
            confidence[k] = 0.0
    confidences(forecasts, confidence, confidence)
    return _steadiest(forecasts, confidence, totals.peak)


@inline_kernel
def believed(totals: Any, forecasts: FloatArray, notes: FloatArray, outcome: float) -> float:
    """The outcome, pulled in if it is far from the prediction and from every forecast; NaN if wildly so.

    Each time that happens the limit rises for long, so that rare large outcomes soon count in full.
    """
    totals.surprise *= SURPRISE_KEPT
    limit, low, high = CUT * greater(totals.own_peak, totals.surprise), math.inf, -math.inf
    for level in range(len(forecasts)):
        if not math.isnan(notes[level, ISSUED]):
            low, high = lesser(low, notes[level, ISSUED]), greater(high, notes[level, ISSUED])
    if totals.n_rows < WARM_UP or limit == 0 or low - limit <= outcome <= high + limit:
        return outcome
    for level in range(len(forecasts)):
        for k in range(forecasts.shape[1]):
            if abs(forecasts[level, k] - outcome) <= limit:
                return outcome
    totals.surprise = limit
    if not low - WILD * limit <= outcome <= high + WILD * limit:
        return math.nan
    return lesser(greater(outcome, low - limit), high + limit)


@inline_kernel
def set_limits(
    totals: Any, limits: FloatArray, forecasts: FloatArray, notes: FloatArray, outcome: float
) -> float:
    """Write how large each expert's error in this row may count, and return the same for the blend's.

    That is 0 if the row has nothing to teach, and NaN if what was learned before it should be forgotten.
    """
    missed, most, peak = 0.0, math.inf, totals.peak
    for k in range(limits.size):  # At first, `limits` holds each expert's largest error.
        limits[k] = 0.0
    for level in range(len(forecasts)):
        miss = abs(notes[level, ISSUED] - outcome)
        missed = miss if miss > missed else missed
        for k in range(limits.size):
            error = abs(forecasts[level, k] - outcome)
            limits[k] = error if error > limits[k] else limits[k]
    size = largest(limits)
    if size < 1e-300:
        return 0.0
    is_wary = totals.n_rows >= WARM_UP
    if not is_wary:
        sizes = totals.first_sizes
        sizes[0], sizes[1] = greater(sizes[0], size), greater(sizes[1], lesser(sizes[0], size))
        if totals.n_rows == WARM_UP - 1 and sizes[0] > WILD * sizes[1]:
            return math.nan
    elif missed > CUT * totals.own_peak:
        balance = 0
        for k in range(limits.size):
            balance += 1 if limits[k] > CUT * greater(peak[k], totals.own_peak) else -int(limits[k] > 0)
        if balance < 0:  # Most experts did as usual, so the blend was misled by one of the others.
            most = missed = CUT * totals.own_peak
        elif missed > 1e40 * totals.unit:
            return math.nan
    kept = lesser(PEAK_KEPT, totals.n_rows / (totals.n_rows + 1))  # The first misses come from guessing.
    totals.own_peak = greater(kept * totals.own_peak, missed)
    totals.record, totals.last_outcome = greater(totals.record, missed), outcome
    totals.unit = totals.unit or size
    for k in range(limits.size):
        limit = CUT * greater(peak[k], totals.own_peak) if is_wary else math.inf
        # Wild errors must not come to look usual, or a model that has broken would be trusted again.
        is_wild = is_wary and limits[k] > WILD * greater(peak[k], totals.record)
        peak[k], limits[k] = greater(PEAK_KEPT * peak[k], 0.0 if is_wild else lesser(limits[k], limit)), limit
    return most or math.inf
