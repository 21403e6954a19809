"""The linear fit with the least pinball loss, in time that grows gently with the rows and the columns."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from expert_env.array_types import FloatArray

# A programme with up to this many rows is solved whole.
_FEW_ROWS = 2000


def fit_pinball(
    columns: FloatArray, target: FloatArray, level: float, costs: FloatArray | None
) -> FloatArray:
    """The u with the least pinball loss of `columns @ u` for `target`; with `costs`, u ≥ 0 and costs·u = 1.

    Rows far above a trial fit are summed into one, as are those far below (Portnoy and Koenker, 1997). That
    can only lower the loss, and leaves it as it is if they all stay on their side; those that do not are
    taken back in.
    """
    n_rows, n_columns = columns.shape
    n_near = int(2 * np.sqrt(n_rows * n_columns)) + _FEW_ROWS // 2
    if n_rows <= 4 * n_near:
        return _fit_whole(columns, target, level, costs)
    sample = np.random.default_rng(0).random(n_rows) < 0.25
    fit = fit_pinball(columns[sample], target[sample], level, costs)
    reach = abs(columns).sum(axis=1)
    near = np.zeros(n_rows, bool)
    errors = columns @ fit - target
    above, distance = errors > 0, abs(errors) / np.where(reach > 0, reach, np.nan)
    order = np.argsort(distance)
    near[order[:n_near]] = True
    while True:
        sides = np.array([above & ~near, ~above & ~near], np.float64)
        fit = _fit_whole(
            np.vstack([columns[near], sides @ columns]), np.append(target[near], sides @ target), level, costs
        )
        errors = columns @ fit - target
        crossed = ~near & (np.where(above, -errors, errors) > 1e-10 * (reach + abs(target)))
        if not crossed.any():
            return fit
        if crossed.sum() <= n_near:
            near |= crossed
        else:  # Too few rows held the fit in place.
            n_near *= 2
            near[order[:n_near]] = True


def _fit_whole(columns: FloatArray, target: FloatArray, level: float, costs: FloatArray | None) -> FloatArray:
    """A convex mix needs hardly more experts than there are rows, so others join only if they would help."""
    if costs is None:
        return _interior_point(columns, target, level, None)[0]
    n_new = len(target) + 50
    chosen = np.argsort(abs(columns / costs - target[:, None]).sum(axis=0), kind="stable")[:n_new]
    while True:
        fit = np.zeros(len(costs))
        fit[chosen], slopes = _interior_point(columns[:, chosen], target, level, costs[chosen])
        prices = slopes @ columns / costs
        prices -= (slopes @ columns) @ fit
        prices[chosen] = 0.0
        joining = np.argsort(prices)[: min(n_new, (prices < -1e-10 * abs(target).sum()).sum())]
        if not len(joining):
            return fit
        chosen = np.append(chosen, joining)


def _interior_point(
    columns: FloatArray, target: FloatArray, level: float, costs: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The fit, and the loss's slope in each row, by Mehrotra's predictor and corrector.

    The unknowns that must stay positive are each row's `short` and `excess` of the fit, and with `costs` the
    fit itself. Each has a partner in the dual, and at the optimum each product of the two is 0. A step solves
    one K×K system, where the simplex method would pivot thousands of times.
    """
    (n_rows, n_columns), is_free = columns.shape, costs is None
    costs = np.zeros(n_columns) if costs is None else costs
    fit, price = np.zeros(n_columns) if is_free else np.full(n_columns, 1 / costs.sum()), 0.0
    residual = target - columns @ fit
    slack = abs(residual).mean() or 1.0
    short, excess, held = slice(n_rows), slice(n_rows, 2 * n_rows), slice(2 * n_rows, None)
    bounded = slice(0 if is_free else None)
    primal = np.concatenate([np.maximum(residual, 0) + slack, np.maximum(-residual, 0) + slack, fit[bounded]])
    dual = np.concatenate([np.full(n_rows, level), np.full(n_rows, 1 - level), slack / fit[bounded]])
    for _ in range(100):
        gap, slopes = primal @ dual, dual[short] - level
        if gap < 1e-12 * (level * primal[short].sum() + (1 - level) * primal[excess].sum() + 1e-3 * slack):
            break
        ratio = primal / dual
        ease = 1 / (ratio[short] + ratio[excess])
        scaled = columns * np.sqrt(ease)[:, None]
        system = scaled.T @ scaled
        diagonal = system.diagonal() * (1 + 1e-14) + 1e-100
        diagonal[bounded] += 1 / ratio[held]
        np.fill_diagonal(system, diagonal)
        factor = lu_factor(system, check_finite=False)
        along = lu_solve(factor, costs, check_finite=False)
        residual, imbalance = target - columns @ fit, slopes @ columns + price * costs
        aims = np.zeros(len(primal))
        for is_corrector in (False, True):
            pull = residual - aims[short] / dual[short] + aims[excess] / dual[excess]
            force = (ease * pull) @ columns - imbalance
            force[bounded] += aims[held] / primal[held]
            d_fit = lu_solve(factor, force, check_finite=False)
            d_price = 0.0 if is_free else (costs @ (fit + d_fit) - 1) / (costs @ along)
            d_fit -= d_price * along
            d_slope = ease * (columns @ d_fit - pull)
            d_held = (aims[held] - dual[held] * d_fit[bounded]) / primal[held] - dual[held]
            d_dual = np.concatenate([d_slope, -d_slope, d_held])
            d_primal = (aims - primal * d_dual) / dual - primal
            d_primal[held] = d_fit[bounded]
            forward, backward = _longest(primal, d_primal), _longest(dual, d_dual)
            if not is_corrector:
                left = (primal + forward * d_primal) @ (dual + backward * d_dual) / gap
                aims = left**3 * gap / len(primal) - d_primal * d_dual
        primal, fit = primal + forward * d_primal, fit + forward * d_fit
        dual, price = dual + backward * d_dual, price + backward * d_price
    return fit, dual[short] - level


def _longest(values: FloatArray, steps: FloatArray) -> float:
    """The share of the steps, at most 1, that leaves all the values positive."""
    return 0.999 / max(0.999, float((-steps / values).max()))
