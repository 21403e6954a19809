"""The compiled steps that stand between forecasts and any agent: issuing a row, and feeding a round.

`awake` holds each row's confidences, or has no rows if all are 1. An empty forecast has confidence 0.
"""

import math
from functools import cache
from typing import Any, NamedTuple

from expert_env.array_types import FloatArray, IntArray
from expert_env.core.array_checks import is_distribution
from expert_env.core.compiled_agent import call_agent_step
from expert_env.forecasts.scoring import OWN, slope, value
from expert_env.numerics import EPSILON, greater, inline_kernel, kernel, lesser
from expert_env.numerics.jit import INTEGER, MATRIX, VECTOR, compile_entry_point

_NUMBERS = INTEGER[::1]
# The entries of `feeding`. The agent sees losses between LOW and HIGH. Each row is shifted so that its
# smallest loss equals BASE.
KIND, LEVEL, GRADIENT, BASE, LOW, HIGH = range(6)
# The rows of the work space.
PRIOR, FED, LOSSES, CONFIDENCE, SEEN, SHARES = range(6)
WORK_ROWS = 6


@inline_kernel
def _confidences(
    forecasts: FloatArray, awake: FloatArray, t: int, confidence: FloatArray
) -> tuple[bool, bool]:
    """Write row t's confidences. Returns whether anyone is awake, and whether all are wholly awake."""
    anyone, everyone = False, True
    for k in range(confidence.size):
        level = 0.0 if math.isnan(forecasts[t, k]) else awake[t, k] if len(awake) else 1.0
        confidence[k] = level
        anyone |= level > 0
        everyone &= level == 1
    return anyone, everyone


@inline_kernel
def _mix(
    values: FloatArray, confidence: FloatArray, weights: FloatArray, prior: FloatArray, shares: FloatArray
) -> tuple[float, bool]:
    """Write shares ∝ confidence × weights; the prior stands in if no awake expert has weight.

    Returns the mean of `values` under them, and whether those with a share differ. The mean is summed
    around the heaviest value, so a common offset costs no precision and equal values give that value.
    """
    total = 0.0
    for k in range(shares.size):
        shares[k] = confidence[k] * weights[k]
        total += shares[k]
    if total == 0:
        surest = 0.0
        for k in range(shares.size):
            surest = greater(surest, confidence[k])
        for k in range(shares.size):
            shares[k] = confidence[k] / surest * prior[k]
            total += shares[k]
    top = centre = 0.0
    for k in range(shares.size):
        centre = values[k] if shares[k] > top else centre
        top = greater(top, shares[k])
    shift, differ = 0.0, False
    for k in range(shares.size):
        shares[k] /= total
        gap = values[k] - centre if shares[k] > 0 else 0.0
        shift += shares[k] * gap
        differ |= gap != 0
    return centre + shift, differ


@inline_kernel
def _issue(
    forecasts: FloatArray, awake: FloatArray, t: int, state: FloatArray, work: FloatArray, played: FloatArray
) -> float:
    """Write the weights played in row t, and return its prediction: NaN if all are asleep.

    `state` starts with the agent's weights.
    """
    anyone, _ = _confidences(forecasts, awake, t, work[CONFIDENCE])
    if anyone:
        return _mix(forecasts[t], work[CONFIDENCE], state, work[PRIOR], played[t])[0]
    for k in range(played.shape[1]):
        played[t, k] = 0.0
    return math.nan


@inline_kernel
def _rebase(losses: FloatArray, confidence: FloatArray, base: float) -> None:
    """Move the best awake loss to `base`. Regrets stay, and rounding errors scale with them."""
    floor = math.inf
    for k in range(losses.size):
        floor = lesser(floor, losses[k] if confidence[k] > 0 else math.inf)
    for k in range(losses.size):
        losses[k] = base + (losses[k] - floor)


@kernel
def _cover_sleepers(
    losses: FloatArray, confidence: FloatArray, weights: FloatArray, work: FloatArray, base: float
) -> None:
    """Make the agent's regret to each expert its confidence times the regret among the awake.

    A sleeper gets the mean loss under the agent's present weights, which after a delay are not those played.
    """
    _rebase(losses, confidence, base)
    mean, differ = _mix(losses, confidence, weights, work[PRIOR], work[SHARES])
    # Rounding must not leave a sleeper a regret of +1e-17: when the leaders sleep, that takes all the weight.
    asleep = mean + 6 * EPSILON * (mean - base) if differ else mean
    for k in range(losses.size):
        if confidence[k] < 1:
            losses[k] = mean + confidence[k] * (losses[k] - mean) if confidence[k] > 0 else asleep


@inline_kernel
def _feed(
    feeding: FloatArray,
    forecasts: FloatArray,
    awake: FloatArray,
    outcomes: FloatArray,
    memo: FloatArray,
    own: FloatArray,
    members: IntArray,
    weights: FloatArray,
    work: FloatArray,
) -> bool:
    """Write to work[FED] the mean losses of the rows `members`. False if they have nothing to teach.

    They are one round, so that the agent measures its regret with the weights that were played throughout.
    `memo` holds each row's prediction. For a user's loss, `own` holds the members' losses or tangents.
    """
    kind, level, gradient, base = int(feeding[KIND]), feeding[LEVEL], feeding[GRADIENT], feeding[BASE]
    fed, losses, confidence, seen = work[FED], work[LOSSES], work[CONFIDENCE], work[SEEN]
    n_members, n_scored, sleepers = len(members), 0, False
    for member in range(n_members):
        t = members[member]
        anyone, everyone = _confidences(forecasts, awake, t, confidence)
        if not anyone or math.isnan(outcomes[t]):
            continue
        if kind == OWN:
            for k in range(fed.size):
                losses[k] = own[member, k]
        elif gradient:
            prediction = memo[t, 0]
            tangent = slope(kind, level, prediction, outcomes[t])
            for k in range(fed.size):
                losses[k] = tangent * (forecasts[t, k] - prediction)
        else:
            for k in range(fed.size):
                losses[k] = value(kind, level, forecasts[t, k], outcomes[t])
        if not everyone:
            _cover_sleepers(losses, confidence, weights, work, base)
            sleepers = True
        elif gradient:
            _rebase(losses, confidence, base)
        for k in range(fed.size):
            fed[k] = fed[k] + losses[k] if n_scored else losses[k]
            seen[k] = 1.0 if confidence[k] > 0 else seen[k] if n_scored else 0.0
        n_scored += 1
    if not n_scored:
        return False
    if n_members > 1:
        for k in range(fed.size):
            fed[k] = (fed[k] + (n_members - n_scored) * base) / n_members
        if sleepers:  # Again, to clear the sum's rounding error from those who slept through the round.
            _cover_sleepers(fed, seen, weights, work, base)
    low, high = feeding[LOW], feeding[HIGH]
    for k in range(fed.size):  # The rows were checked, so only rounding can cross a limit.
        fed[k] = lesser(greater(fed[k], low), high)
    return True


@inline_kernel
def _learn(
    rule: Any,
    feeding: FloatArray,
    forecasts: FloatArray,
    awake: FloatArray,
    outcomes: FloatArray,
    memo: FloatArray,
    own: FloatArray,
    members: IntArray,
    state: FloatArray,
    work: FloatArray,
) -> bool:
    """One round of a compiled agent, whose rounds `state[-1]` counts. False if its weights become invalid."""
    if not _feed(feeding, forecasts, awake, outcomes, memo, own, members, state, work):
        return True
    call_agent_step(rule, (state, work[FED]))
    state[-1] += 1
    return is_distribution(state[: work.shape[1]])


@kernel
def _run(
    rule: Any,
    feeding: FloatArray,
    forecasts: FloatArray,
    awake: FloatArray,
    outcomes: FloatArray,
    memo: FloatArray,
    predictions: FloatArray,
    played: FloatArray,
    states: FloatArray,
    work: FloatArray,
    order: IntArray,
    bounds: IntArray,
    rounds: IntArray,
    starts: IntArray,
    issues: IntArray,
    due: IntArray,
    last: IntArray,
) -> int:
    """`Method.run` for a compiled agent. Returns the first series whose weights become invalid, or −1."""
    for series in range(len(states)):
        state, at, stop = states[series], rounds[series], starts[series + 1]
        for turn in range(starts[series], stop + 1):
            while at < (due[turn] if turn < stop else last[series]):
                members = order[bounds[at] : bounds[at + 1]]
                if not _learn(rule, feeding, forecasts, awake, outcomes, memo, awake, members, state, work):
                    return series
                at += 1
            if turn < stop:
                t = issues[turn]
                predictions[t] = memo[t, 0] = _issue(forecasts, awake, t, state, work, played)
    return -1


class Steps(NamedTuple):
    """The kernels above, compiled. They do not check their arguments, which must be C-ordered."""

    issue: Any
    feed: Any
    learn: Any
    run: Any


@cache
def compiled_steps() -> Steps:
    table = VECTOR, MATRIX, MATRIX, VECTOR, MATRIX
    lesson = *table, MATRIX, _NUMBERS, VECTOR, MATRIX
    return Steps(
        compile_entry_point(_issue, (MATRIX, MATRIX, INTEGER, VECTOR, MATRIX, MATRIX)),
        compile_entry_point(_feed, lesson),
        compile_entry_point(_learn, (INTEGER, *lesson)),
        compile_entry_point(_run, (INTEGER, *table, VECTOR, MATRIX, MATRIX, MATRIX, *[_NUMBERS] * 7)),
    )
