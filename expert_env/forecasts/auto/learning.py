"""How "auto" learns: each row of a round is added to the round's sums, and then the round ends."""

import math
from typing import Any

from expert_env.array_types import FloatArray
from expert_env.core.compiled_agent import call_agent_step
from expert_env.forecasts.auto.candidates import add_products, approach_best_mix, fit_carry, vote
from expert_env.forecasts.auto.caution import believed, set_limits
from expert_env.forecasts.auto.tallies import (
    BLENDED,
    CANDIDATES,
    ERRORS,
    ISSUED,
    KEPT,
    MISSES,
    MIX,
    N_COLUMNS,
    N_NEW,
    N_NOTES,
    NEW_MISSES,
    OWN_MIX,
    PACES,
    POLY,
    PRESENCE,
    PRIOR,
    SHARPNESS,
    SLOPES,
    SQUARES,
    TAU,
    VOTE,
    Learner,
    confidences,
)
from expert_env.forecasts.scoring import BRIER, LOG, OWN, SQUARE, slope
from expert_env.numerics import assign, divide, dot, get_row, greater, inline_kernel, kernel, largest, lesser

# What the vote on the candidates, and the evidence that misses carry on, keep from one round to the next.
LASTING = 0.999
# In this many first rounds every memory renews its weights. After that they take turns, which is as accurate.
EARLY_ROUNDS = 16


@inline_kernel
def _within(value: float, limit: float) -> float:
    return lesser(greater(value, -limit), limit)


@inline_kernel
def add_row(
    learner: Learner,
    products: FloatArray,
    forecasts: FloatArray,
    awake: FloatArray,
    outcome: float,
    notes: FloatArray,
    own_slope: float,
) -> bool:
    """Add a row's errors to the round. False if what was learned before it should be forgotten instead.

    `products` are the round's sums of e eᵀ, or have no lines if there are too many experts.
    """
    (totals, work, lines, levels), (n_levels, n) = learner, forecasts.shape
    confidence, errors, limits = work.confidence, work.errors, work.limits
    actual, most = outcome, math.inf
    if work.is_bounded:
        totals.unit = 1.0
        for k in range(n):
            limits[k] = 1.0
    else:
        actual = believed(totals, forecasts, notes, outcome)
        if math.isnan(actual):
            return True
        most = set_limits(totals, limits, forecasts, notes, actual)
        if not most > 0:
            return most == 0
    totals.n_rows += 1
    for level in range(n_levels):
        line, noted = get_row(forecasts, level, n), get_row(notes, level, N_NOTES)
        if not confidences(line, awake, confidence):
            continue
        stats, issued = get_row(levels, level, N_COLUMNS), noted[ISSUED]
        actual = (1.0 if outcome == level else 0.0) if work.are_classes else actual
        scale, beyond = 1 / totals.unit, 0.0
        if work.kind == LOG:  # Its expected curvature.
            scale = 1 / math.sqrt((issued if work.are_classes else issued * (1 - issued)) + 1e-3)
        elif work.kind != SQUARE and work.kind != BRIER:
            steepness = slope(work.kind, stats[TAU], issued, actual)
            if work.kind == OWN:
                steepness = own_slope * (1.0 if actual == outcome else (actual - issued) / (outcome - issued))
            scale, beyond = _as_square(totals, stats, issued - actual, steepness)
        work.n_added += 1

        miss = _within(noted[BLENDED] - actual, most)
        for k in range(n):  # A sleeper is taken to have said what the blend did.
            error = _within(line[k] - actual, limits[k]) if confidence[k] > 0 else miss
            error = error if confidence[k] == 1 else miss + confidence[k] * (error - miss)
            errors[k] = _within((error - beyond) * scale, 1e60)
        poly_error = dot(get_row(lines, CANDIDATES + POLY, n), errors)
        for k in range(n):
            work.squares[k] += errors[k] * errors[k]
            work.presence[k] += confidence[k]
            work.tangent[k] += poly_error * errors[k]
        if len(products):
            add_products(products, 0, errors)
        if work.n_own:
            add_products(lines, work.first_product + (len(KEPT) + level) * n, errors)
        for c in range(work.n_candidates):
            error = _within((_within(noted[c] - actual, most) - beyond) * scale, 1e60)
            work.top_squares[c] += error * error
        if work.kind != LOG and not work.are_classes:
            _add_miss(totals, work, stats, noted, beyond - miss, scale)
    return True


@kernel
def _as_square(totals: Any, stats: FloatArray, error: float, steepness: float) -> tuple[float, float]:
    """(s, b) such that (s (error − b))² has, up to one factor, the loss's slope at the prediction.

    Its curvature is the recent size of the slopes over that of the errors, which is exact for a square.
    """
    stats[SLOPES] = KEPT[1] * stats[SLOPES] + abs(steepness)
    stats[ERRORS] = KEPT[1] * stats[ERRORS] + abs(error) / totals.unit
    totals.slope_unit = totals.slope_unit or abs(steepness)
    if not (stats[SLOPES] > 0 and stats[ERRORS] > 1e-100):
        return 0.0, 0.0
    curvature = stats[SLOPES] / totals.slope_unit / stats[ERRORS]
    return math.sqrt(curvature) / totals.unit, error - steepness / stats[SLOPES] * stats[ERRORS] * totals.unit


@inline_kernel
def _add_miss(
    totals: Any, work: Any, stats: FloatArray, noted: FloatArray, miss: float, scale: float
) -> None:
    stats[NEW_MISSES] += miss
    stats[N_NEW] += 1
    for i in range(len(PACES)):
        recent = _within(noted[MISSES + i] * scale, 1e60)
        work.agreement[i] += recent * _within(miss * scale, 1e60)
        work.overlap[i] += recent * recent
        for j in range(len(PACES)):
            totals.overlap[i, j] += recent * _within(noted[MISSES + j] * scale, 1e60)


@inline_kernel
def end_round(
    learner: Learner, flat: tuple[FloatArray, FloatArray], poly_rule: Any, poly_memory: FloatArray
) -> None:
    """Learn from the rows that were added.

    `flat` has the lines and the round's products as vectors: one long loop is quicker than K short ones.
    """
    totals, work, lines, _ = learner
    n = lines.shape[1]
    totals.n_rounds += 1
    if totals.n_seen < n:
        _admit(totals, work, lines)
    turn = 2 if totals.n_rounds % 2 else 1 if totals.n_rounds % 4 else 0
    for memory in range(len(KEPT)):
        _renew_memory(learner, flat, memory, memory == turn or totals.n_rounds <= EARLY_ROUNDS)
    if work.n_own:
        _credit(totals.standing, get_row(lines, PRESENCE, n), totals.counts[0], work.trust)
    for level in range(work.n_own):
        first, weights = (
            work.first_product + (len(KEPT) + level) * n,
            get_row(lines, CANDIDATES + OWN_MIX + level, n),
        )
        approach_best_mix(lines, first, totals.counts[0], work.trust, weights, work)
    poly = get_row(poly_memory, 0, n)
    if totals.n_seen < n:
        _hide_unseen(totals.standing, poly, work.tangent)
    call_agent_step(poly_rule, (poly_memory, work.tangent))
    if totals.n_seen < n:
        _hide_unseen(totals.standing, poly, work.tangent)
    assign(get_row(lines, CANDIDATES + POLY, n), poly)

    totals.top_count = LASTING * totals.top_count + 1
    for c in range(len(totals.shares)):
        totals.top_squares[c] = LASTING * totals.top_squares[c] + work.top_squares[c]
    # A sum over many quantiles is less noisy, so it can be trusted more.
    shares, sharpness = get_row(totals.shares, 0, work.n_candidates), math.sqrt(max(work.n_own, 1))
    vote(totals.top_squares, totals.top_count, sharpness, work.top_prior, shares)
    _renew_carry(learner)


@kernel
def _admit(totals: Any, work: Any, lines: FloatArray) -> None:
    """Take in the experts that are awake for the first time. Until then, an expert changes nothing."""
    n, standing = lines.shape[1], totals.standing
    totals.n_seen, total = 0, 0.0
    for k in range(n):
        standing[k] = totals.prior[k] if standing[k] > 0 or work.presence[k] > 0 else 0.0
        totals.n_seen, total = totals.n_seen + int(standing[k] > 0), total + standing[k]
    for line in range(CANDIDATES + PRIOR, work.first_product if totals.n_rounds == 1 else CANDIDATES + POLY):
        for k in range(n):
            lines[line, k] = standing[k] / total
    divide(standing, total / totals.n_seen)


@kernel
def _hide_unseen(standing: FloatArray, weights: FloatArray, losses: FloatArray) -> None:
    """Give those that were never awake no weight, and a loss just above ML-Poly's own."""
    total, worst = 0.0, -math.inf
    for k in range(weights.size):
        weights[k] = weights[k] if standing[k] > 0 else 0.0
        total, worst = total + weights[k], greater(worst, losses[k] if standing[k] > 0 else -math.inf)
    for k in range(0 if total > 0 else weights.size):  # Rounding gave them all the weight.
        weights[k], total = standing[k], total + standing[k]
    divide(weights, total)
    own = dot(weights, losses)
    for k in range(weights.size):
        losses[k] = losses[k] if standing[k] > 0 else worst - (1 - 1e-9) * (worst - own)


@inline_kernel
def clear_round(work: Any, products: FloatArray) -> None:
    work.n_added = 0
    for k in range(work.squares.size):
        work.squares[k] = work.presence[k] = work.tangent[k] = 0.0
    for c in range(len(work.top_squares)):
        work.top_squares[c] = 0.0
    for i in range(len(PACES)):
        work.agreement[i] = work.overlap[i] = 0.0
    for k in range(products.size):
        products[k] = 0.0


@inline_kernel
def _credit(prior: FloatArray, presence: FloatArray, count: float, trust: FloatArray) -> None:
    """The prior times the share of rounds awake. A sleeper's sums look as good as the blend's, unearned."""
    factor = 1 / (count + 1)
    for k in range(trust.size):
        trust[k] = prior[k] * (presence[k] + 1) * factor


@inline_kernel
def _renew_memory(learner: Learner, flat: tuple[FloatArray, FloatArray], memory: int, has_turn: bool) -> None:
    totals, work, lines, _ = learner
    n = lines.shape[1]
    kept, first, per_round = KEPT[memory], work.first_product + memory * n, 1 / largest(work.presence)
    count = totals.counts[memory] = kept * totals.counts[memory] + 1
    squares, presence = get_row(lines, SQUARES + memory, n), get_row(lines, PRESENCE + memory, n)
    for k in range(n):
        squares[k] = kept * squares[k] + work.squares[k]
        presence[k] = kept * presence[k] + work.presence[k] * per_round
    sums, new = flat[0][first * n :], flat[1]
    for k in range(new.size):
        sums[k] = kept * sums[k] + new[k]
    if has_turn or memory == len(KEPT) - 1:
        _credit(totals.standing, presence, count, work.trust)
        vote(squares, count, SHARPNESS, work.trust, get_row(lines, CANDIDATES + VOTE + memory, n))
    if has_turn and new.size:
        approach_best_mix(lines, first, count, work.trust, get_row(lines, CANDIDATES + MIX + memory, n), work)


@inline_kernel
def _renew_carry(learner: Learner) -> None:
    totals, work, _, levels = learner
    for i in range(len(PACES)):
        surprise = work.agreement[i] - totals.carry[i] * work.overlap[i]
        totals.noise[i] = LASTING * totals.noise[i] + surprise * surprise
        totals.agreement[i] = LASTING * totals.agreement[i] + work.agreement[i]
    fit_carry(totals.agreement, totals.noise, totals.overlap, totals.carry)
    for i in range(len(PACES)):
        for j in range(len(PACES)):
            totals.overlap[i, j] *= LASTING
    for level in range(len(levels)):
        stats = get_row(levels, level, N_COLUMNS)
        if stats[N_NEW]:
            for i in range(len(PACES)):
                stats[i] += PACES[i] * (stats[NEW_MISSES] / stats[N_NEW] - stats[i])
        stats[NEW_MISSES] = stats[N_NEW] = 0.0
