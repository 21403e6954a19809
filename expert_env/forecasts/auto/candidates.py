"""The small learners among which the "auto" rule chooses. Each reads sums of past errors.

With e the experts' errors in a row, a fixed mix w has the squared error w·(e eᵀ)w. So `products`, a fading
sum of e eᵀ, scores every mix at once, and its diagonal `squares` scores every expert. `count` is the number
of rounds in those sums.
"""

import math
from typing import Any

from expert_env.array_types import FloatArray
from expert_env.numerics import (
    accumulate,
    divide,
    dot,
    fast_exp,
    get_row,
    greater,
    inline_kernel,
    kernel,
    lesser,
)

TINY = 1e-150


@inline_kernel
def add_products(products: FloatArray, first: int, errors: FloatArray) -> None:
    """Add e eᵀ to the K lines from `first` on."""
    for j in range(errors.size):
        line, error = get_row(products, first + j, errors.size), errors[j]
        for k in range(errors.size):
            line[k] += error * errors[k]


@kernel
def vote(squares: FloatArray, count: float, sharpness: float, prior: FloatArray, weights: FloatArray) -> None:
    """w ∝ π exp(−sharpness √count (S / min S − 1)): Hedge, with the best expert's error as its unit."""
    least = math.inf
    for k in range(weights.size):
        least = lesser(least, squares[k] if prior[k] > 0 else math.inf)
    rate, total = sharpness * math.sqrt(count) / (least + TINY), 0.0
    for k in range(weights.size):
        weights[k] = prior[k] * fast_exp(lesser(rate * (least - squares[k]), 0.0))
        total = accumulate(total, weights[k])
    divide(weights, total)


@kernel
def approach_best_mix(
    products: FloatArray, first: int, count: float, prior: FloatArray, weights: FloatArray, work: Any
) -> None:
    """One step towards the convex mix with the least w·Pw + Σ ρ w², where ρ = S / (count π).

    π is about 1 for an ordinary expert, and 0 for one that must stay at 0.

    The penalty counts as one more round in which the errors were unrelated. The step is Newton's for each
    expert alone, projected on the simplex, and of the best length. Unlike a step between the best and the
    worst expert it is continuous, so rounding and the order of the columns cannot steer it.
    """
    n = weights.size
    slope, penalty, reach, step = work.slope, work.penalty, work.reach, work.step
    for k in range(n):
        slope[k] = dot(get_row(products, first + k, n), weights)
    present = dot(slope, weights)
    for k in range(n):
        square = products[first + k, k]
        penalty[k] = square / (count * greater(prior[k], 1e-12))
        reach[k] = 1 / (greater(square - 2 * slope[k] + present, 1e-9 * present) + penalty[k] + TINY)
        reach[k] = reach[k] if prior[k] > 0 else 0.0
        slope[k] += penalty[k] * weights[k] - present
    level = _water_level(slope, reach, weights)
    gain = curvature = 0.0
    for k in range(n):
        step[k] = greater((level - slope[k]) * reach[k], -weights[k])
        gain += step[k] * (level - slope[k])
    for k in range(n):
        curvature += step[k] * (dot(get_row(products, first + k, n), step) + penalty[k] * step[k])
    if curvature > 0 and gain > 0:
        length, total = lesser(gain / curvature, 1.0), 0.0
        for k in range(n):
            weights[k] = greater(weights[k] + length * step[k], 0.0)
            total += weights[k]
        divide(weights, total)


@inline_kernel
def _water_level(slope: FloatArray, reach: FloatArray, weights: FloatArray) -> float:
    """The λ at which the weights (w + (λ − slope) reach)₊ sum to 1. It is approached from above."""
    level, n_before = math.inf, weights.size + 1
    while True:
        excess = total = 0.0
        n_kept = 0
        for k in range(weights.size):
            is_kept = (reach[k] > 0) & ((level - slope[k]) * reach[k] >= -weights[k])
            excess += slope[k] * reach[k] if is_kept else weights[k]
            total += reach[k] if is_kept else 0.0
            n_kept += is_kept
        if not 0 < n_kept < n_before:
            return level
        level, n_before = excess / total, n_kept


@inline_kernel
def fit_carry(agreement: FloatArray, noise: FloatArray, overlap: FloatArray, carry: FloatArray) -> None:
    """One sweep of least squares for the share, from 0 to 1, of each recent mean miss that carries on.

    `agreement` sums miss × recent mean, `noise` is that sum's variance, and `overlap` sums the products of
    the means. A share stays 0 until it is √2 standard errors from 0, so unrelated misses move nothing.
    """
    for i in range(carry.size):
        own = agreement[i] - dot(get_row(overlap, i, carry.size), carry) + overlap[i, i] * carry[i]
        is_real = own > 0 and own * own > 2 * noise[i]
        carry[i] = lesser((own - 2 * noise[i] / own) / overlap[i, i], 1.0) if is_real else 0.0
