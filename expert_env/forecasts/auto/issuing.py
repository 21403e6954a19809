"""How "auto" turns what it has learned into a row's weights and predictions."""

import math
from typing import Any

from expert_env.array_types import FloatArray
from expert_env.forecasts.auto.candidates import vote
from expert_env.forecasts.auto.caution import trusted
from expert_env.forecasts.auto.tallies import (
    BLENDED,
    CANDIDATES,
    ISSUED,
    MISSES,
    N_NOTES,
    OWN_MIX,
    PACES,
    SHARPNESS,
    SQUARES,
    Learner,
)
from expert_env.forecasts.scoring import LOG
from expert_env.numerics import divide, dot, get_row, greater, inline_kernel, kernel, lesser


@inline_kernel
def issue(
    learner: Learner,
    forecasts: FloatArray,
    awake: FloatArray,
    notes: FloatArray,
    predictions: FloatArray,
    played: FloatArray,
) -> None:
    """Write a row's predictions and weights, and the notes from which it will be learned."""
    (totals, work, _, levels), (n_levels, n) = learner, forecasts.shape
    highest, is_crossed = -math.inf, False
    for level in range(n_levels):
        line, weights, noted = (
            get_row(forecasts, level, n),
            get_row(played, level, n),
            get_row(notes, level, N_NOTES),
        )
        prediction = target = noted[BLENDED] = _blend(learner, level, line, awake, noted, weights)
        for i in range(len(PACES)):
            noted[MISSES + i] = levels[level, i]
            target += totals.carry[i] * levels[level, i]
        if work.kind == LOG and not math.isnan(prediction):
            prediction = _hedged(work.trust, 1 / (totals.n_rounds + 1), line, weights)
        elif abs(target - prediction) > 0:
            prediction = _tilt(line, work.confidence, prediction, target, weights)
        predictions[level] = prediction
        is_crossed |= prediction < highest
        highest = prediction if prediction > highest else highest
    if is_crossed and not work.are_classes:
        _uncross(totals, work, forecasts, awake, predictions, played)
    for level in range(n_levels):
        notes[level, ISSUED] = predictions[level]


@inline_kernel
def _blend(
    learner: Learner,
    level: int,
    forecasts: FloatArray,
    awake: FloatArray,
    noted: FloatArray,
    weights: FloatArray,
) -> float:
    """Note each candidate's prediction, and blend their weights. Sums are taken around one forecast."""
    (totals, work, lines, _), n = learner, weights.size
    centre, is_whole = trusted(totals, work, forecasts, awake), True
    confidence, gaps = work.confidence, work.errors
    for k in range(n):
        gaps[k] = forecasts[k] - centre if confidence[k] > 0 else 0.0
        work.trust[k], weights[k] = confidence[k] * totals.prior[k], 0.0
        is_whole &= confidence[k] == 1
    if math.isnan(centre):
        return centre
    inherited = shift = vacant = 0.0
    if not is_whole:
        # Scaling up the rest could hand everything to a poor expert that was only there to offset a bias.
        vote(get_row(lines, SQUARES + 1, n), totals.counts[1], SHARPNESS, work.trust, work.heirs)
        inherited = dot(work.heirs, gaps)
        for k in range(n):
            gaps[k] *= confidence[k]
    for c in range(work.n_candidates):
        own, share = get_row(lines, CANDIDATES + c + (level if c == OWN_MIX else 0), n), totals.shares[c]
        left = 0.0 if is_whole else greater(1 - dot(own, confidence), 0.0)
        gap = dot(own, gaps) + left * inherited
        noted[c], shift, vacant = centre + gap, shift + share * gap, vacant + share * left
        for k in range(n):
            weights[k] += share * own[k]
    for k in range(0 if is_whole else n):
        weights[k] = weights[k] * confidence[k] + vacant * work.heirs[k]
    return centre + shift


@kernel
def _hedged(trust: FloatArray, share: float, forecasts: FloatArray, weights: FloatArray) -> float:
    """Spread a share of the weight over all, so that one expert's certainty never becomes the blend's."""
    divide(trust, trust.sum())
    prediction = 0.0
    for k in range(weights.size):
        weights[k] += share * (trust[k] - weights[k])
        prediction += weights[k] * forecasts[k] if trust[k] > 0 else 0.0
    return lesser(prediction, 1.0)


@kernel
def _tilt(
    forecasts: FloatArray, confidence: FloatArray, prediction: float, target: float, weights: FloatArray
) -> float:
    """Move the prediction towards `target` by passing weight to the furthest expert on that side.

    Only experts of confidence 1 take part, and ties share. Returns the prediction that the weights now give.
    """
    side = 1.0 if target > prediction else -1.0
    furthest, n_there = prediction, 0
    for k in range(weights.size):
        if confidence[k] == 1 and side * forecasts[k] >= side * furthest:
            furthest, n_there = forecasts[k], n_there + 1 if forecasts[k] == furthest else 1
    if furthest == prediction:
        return prediction
    share = lesser((target - prediction) / (furthest - prediction), 1.0)
    for k in range(weights.size):
        is_there = confidence[k] == 1 and forecasts[k] == furthest
        weights[k] = (1 - share) * weights[k] + (share / n_there if is_there else 0.0)
    return target if share < 1 else furthest


@kernel
def _uncross(
    totals: Any,
    work: Any,
    forecasts: FloatArray,
    awake: FloatArray,
    predictions: FloatArray,
    played: FloatArray,
) -> None:
    """Sort the quantiles, which can only lower their pinball loss, and tilt the weights to give them."""
    n_levels, n = forecasts.shape
    for level in range(n_levels):  # An insertion sort, which steps over levels that nobody forecast.
        here = level
        for lower in range(level - 1, -1, -1):
            if predictions[lower] > predictions[here]:
                predictions[lower], predictions[here], here = predictions[here], predictions[lower], lower
            elif not math.isnan(predictions[lower]):
                break
    for level in range(n_levels):
        line, weights = get_row(forecasts, level, n), get_row(played, level, n)
        centre, shift = trusted(totals, work, line, awake), 0.0
        for k in range(n):
            shift += weights[k] * (line[k] - centre) if weights[k] > 0 else 0.0
        if abs(predictions[level] - (centre + shift)) > 0:
            _tilt(line, work.confidence, centre + shift, predictions[level], weights)
