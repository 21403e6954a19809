"""The best fixed mix of the experts in hindsight: convex (weights on the simplex) or linear (any weights).

Each problem is posed in differences from the best expert, with scaled columns, so that neither a common
offset nor an outlier in one column costs the others their precision.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.optimize import minimize, nnls

from expert_env.array_types import FloatArray
from expert_env.forecasts.hindsight.pinball_fit import fit_pinball
from expert_env.forecasts.scoring import ABSOLUTE, LOG, PERCENTAGE, PINBALL, SQUARE, Loss


def best_mix(
    loss: Loss, forecasts: FloatArray, outcomes: FloatArray, best: int, convex: bool
) -> tuple[FloatArray, FloatArray]:
    """The weights, and their predictions. `best` is the best single expert."""
    centre = forecasts[:, best]
    # Column `best` carries the total weight's distance from 1, which a convex mix keeps at 0.
    columns = forecasts - centre[:, None]
    columns[:, best] = 0.0 if convex else centre
    if loss.kind == SQUARE and convex:
        steps = _nearest_point(forecasts - outcomes[:, None])
    elif loss.kind == SQUARE:
        steps = _least_squares(columns, outcomes - centre)
    elif loss.kind in (ABSOLUTE, PERCENTAGE, PINBALL):
        unit = outcomes if loss.kind == PERCENTAGE else np.ones_like(outcomes)
        level = loss.level if loss.kind == PINBALL else 0.5
        steps = _quantile_fit(columns / unit[:, None], (outcomes - centre) / unit, level, convex)
    else:
        steps = _descend(loss, columns, centre, outcomes, best if convex else None)
    if convex:
        steps[best] = 0.0
        steps = np.maximum(steps, 0) / max(np.maximum(steps, 0).sum(), 1.0)
    weights = steps.copy()
    weights[best] = 1 + steps[best] - (steps.sum() - steps[best])
    return np.maximum(weights, 0) if convex else weights, centre + columns @ steps


def _sizes(columns: FloatArray) -> FloatArray:
    sizes = abs(columns).mean(axis=0)
    return np.where(sizes > 0, sizes, 1.0)


def _nearest_point(errors: FloatArray) -> FloatArray:
    """The w on the simplex with the least |Ew|: u / Σu, for the u ≥ 0 with the least |Eu|² + (Σu − 1)²."""
    if not (varies := errors.any(axis=0)).all():
        return np.eye(errors.shape[1])[varies.argmin()]
    sizes = _sizes(errors)
    triangle = np.linalg.qr(errors / sizes, mode="r")
    norms = np.linalg.norm(triangle, axis=0)
    shares = (sizes * norms).min() / (sizes * norms)
    target = np.append(np.zeros(len(triangle)), 1.0)
    weights = shares * nnls(np.vstack([triangle / norms, shares]), target, maxiter=100 * len(sizes))[0]
    return weights / weights.sum()


def _least_squares(columns: FloatArray, target: FloatArray) -> FloatArray:
    sizes = _sizes(columns)
    # The default cut-off grows with the rows, and would drop all that an outlier in a whole row dwarfs.
    return np.linalg.lstsq(columns / sizes, target, rcond=3e-14)[0] / sizes


def _quantile_fit(columns: FloatArray, target: FloatArray, level: float, convex: bool) -> FloatArray:
    """The u with the least pinball loss of `columns @ u` for `target`; if convex, u ≥ 0 and Σu = 1."""
    if convex:  # Beyond the reach of any mix, only a target's side matters.
        target = np.clip(target, columns.min(axis=1), columns.max(axis=1))
    if not target.any():
        return np.zeros(columns.shape[1])
    unit = np.median(abs(target[target != 0]))
    if convex:
        sizes = _sizes(columns) / unit
        sizes[~columns.any(axis=0)] = 1.0
        return fit_pinball(columns / (sizes * unit), target / unit, level, 1 / sizes) / sizes
    basis, weights_of = _unrelated(columns)
    if basis.shape[1] == len(target):  # Every row can be fitted exactly.
        return weights_of @ (target @ basis / len(target))
    return weights_of @ fit_pinball(basis, target / unit, level, None) * unit


def _unrelated(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Orthogonal columns of mean square 1 that span the same mixes, and the matrix that makes them."""
    sizes = _sizes(columns)
    triangle, order = qr(np.linalg.qr(columns / sizes, mode="r"), mode="r", pivoting=True)
    rank = int((abs(triangle.diagonal()) > 3e-14 * abs(triangle[0, 0])).sum())
    weights_of = np.zeros((len(sizes), rank))
    weights_of[order[:rank]] = solve_triangular(triangle[:rank, :rank], np.eye(rank) * np.sqrt(len(columns)))
    weights_of /= sizes[:, None]
    return columns @ weights_of, weights_of


def _descend(
    loss: Loss, columns: FloatArray, centre: FloatArray, outcomes: FloatArray, best: int | None
) -> FloatArray:
    """For the log loss and a user's: the optimum if the loss is smooth and convex. A step costs T × K.

    With `best` the mix is convex: its weights are u / Σu for u ≥ 0, and a penalty keeps Σu near 1.
    """
    low, high = centre + np.minimum(columns.min(axis=1), 0), centre + np.maximum(columns.max(axis=1), 0)
    sizes = _sizes(columns)
    spread = np.median(sizes)
    first = loss.values(centre + columns.mean(axis=1) if loss.kind == LOG else centre, outcomes)
    unit = np.median(abs(first - np.median(first))) or abs(first).mean() or 1.0

    def scored(predictions: FloatArray, limits: tuple[FloatArray, FloatArray]) -> tuple[float, FloatArray]:
        excess = (loss.values(predictions, outcomes) - first).mean() / unit
        slopes = loss.slopes(predictions, outcomes, *limits) / (unit * len(outcomes))
        return (excess, slopes) if np.isfinite(excess + slopes.sum()) else (1e10, np.zeros(len(outcomes)))

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxfun": 500, "maxcor": 20}
    if best is None:
        basis, weights_of = _unrelated(columns)

        def linear(steps: FloatArray) -> tuple[float, FloatArray]:
            predictions = centre + basis @ steps * spread
            excess, slopes = scored(predictions, (predictions - spread, predictions + spread))
            return excess, slopes @ basis * spread

        steps = np.zeros(basis.shape[1])
        if len(steps):
            steps = minimize(linear, steps, jac=True, method="L-BFGS-B", options=options).x
        return weights_of @ steps * spread

    scales = np.minimum(spread / sizes, 1.0)
    scales[best] = 1.0

    def convex(scaled: FloatArray) -> tuple[float, FloatArray]:
        total = max(float(scaled @ scales), 1e-300)
        weights = scaled * scales / total
        excess, slopes = scored(np.clip(centre + columns @ weights, low, high), (low, high))
        gradient = slopes @ columns
        return excess + (total - 1) ** 2, ((gradient - gradient @ weights) / total + 2 * (total - 1)) * scales

    start, bounds = np.full(len(sizes), 1 / scales.sum()), [(0, None)] * len(sizes)
    found = minimize(convex, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x * scales
    return found / found.sum()
