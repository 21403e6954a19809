"""Timing baselines: each algorithm as a plain NumPy loop, with no validation and no numerical safeguards.

An algorithm is a generator that yields unnormalized weights and receives (loss, weights, learner_loss, gaps).
`gaps` is each cumulative loss minus the minimum one. It is None for the algorithms that do not use it, so
that their timings do not include it.
"""

import math

import numpy as np
from scipy import special


def compute_regrets(name, losses):
    """Return the regret after each round of the algorithm `name`, a key of `ALGORITHMS`."""
    horizon, n_experts = losses.shape
    learner = ALGORITHMS[name](n_experts, horizon)
    uses_gaps = name in GAP_ALGORITHMS
    cumulative_losses = np.zeros(n_experts)
    cumulative_learner_loss = 0.0
    regrets = np.empty(horizon)
    unnormalized = next(learner)
    for t, loss in enumerate(losses):
        weights = unnormalized / unnormalized.sum()
        learner_loss = weights @ loss
        cumulative_learner_loss += learner_loss
        cumulative_losses += loss
        leader_loss = cumulative_losses.min()
        regrets[t] = cumulative_learner_loss - leader_loss
        gaps = cumulative_losses - leader_loss if uses_gaps else None
        unnormalized = learner.send((loss, weights, learner_loss, gaps))
    return regrets


def compute_softmin(eta, gaps):
    return (gaps == 0).astype(float) if eta == math.inf else np.exp(-eta * gaps)


def compute_mixability_gap(eta, loss, weights, learner_loss):
    if eta == math.inf:
        return learner_loss - loss[weights > 0].min()
    return max(0.0, learner_loss + math.log(weights @ np.exp(-eta * loss)) / eta)


def run_uniform(n_experts, horizon):
    ones = np.ones(n_experts)
    while True:
        yield ones


def run_hedge(n_experts, horizon, eta=1.0):
    gaps = np.zeros(n_experts)
    while True:
        *_, gaps = yield compute_softmin(eta, gaps)


def run_ftl(n_experts, horizon):
    return run_hedge(n_experts, horizon, math.inf)


def run_safehedge(n_experts, horizon):
    return run_hedge(n_experts, horizon, math.sqrt(8 * math.log(n_experts) / horizon))


def run_decreasinghedge(n_experts, horizon):
    gaps = np.zeros(n_experts)
    for t in range(1, horizon + 2):
        *_, gaps = yield compute_softmin(2 * math.sqrt(math.log(n_experts) / t), gaps)


def run_cbms(n_experts, horizon):
    c = math.sqrt(2 * (math.sqrt(2) - 1) / (math.e - 2))
    gaps = np.zeros(n_experts)
    variance = 1e-300
    while True:
        eta = min(1, c * math.sqrt(math.log(n_experts) / variance))
        loss, weights, learner_loss, gaps = yield compute_softmin(eta, gaps)
        variance += weights @ (loss - learner_loss) ** 2


def run_adahedge(n_experts, horizon):
    gaps = np.zeros(n_experts)
    delta = 0.0
    while True:
        eta = math.log(n_experts) / delta if delta else math.inf
        loss, weights, learner_loss, gaps = yield compute_softmin(eta, gaps)
        delta += compute_mixability_gap(eta, loss, weights, learner_loss)


def run_flipflop(n_experts, horizon):
    factors = (2.37 / 1.243, 1.243)
    gaps = np.zeros(n_experts)
    deltas = [0.0, 0.0]
    regime = 0  # 0 follows the leader, and 1 plays AdaHedge.
    while True:
        eta = math.log(n_experts) / deltas[1] if regime and deltas[1] else math.inf
        loss, weights, learner_loss, gaps = yield compute_softmin(eta, gaps)
        if eta == math.inf:
            deltas[regime] += weights @ gaps
        else:
            deltas[regime] += compute_mixability_gap(eta, loss, weights, learner_loss)
        if deltas[regime] > factors[regime] * deltas[1 - regime]:
            regime = 1 - regime


def run_normalhedge(n_experts, horizon):
    """Uses warm-started Newton iterations, which are several times faster than the thesis's bisection."""
    regret = np.zeros(n_experts)
    unnormalized = np.ones(n_experts)
    u = 1.0
    while True:
        loss, _, learner_loss, _ = yield unnormalized
        regret += learner_loss - loss
        x = np.maximum(regret, 0) / regret.max()
        squares = x * x
        step = 1.0
        while abs(step) > 1e-10:
            terms = np.exp(u * squares)
            total = terms.sum()
            step = (1 - math.log(total / n_experts)) * total / (terms @ squares)
            u += step
        unnormalized = x * terms


def run_adanormalhedge(n_experts, horizon):
    regret = np.zeros(n_experts)
    c_plus_one = np.ones(n_experts)
    while True:
        upper = np.exp(np.maximum(regret + 1, 0) ** 2 / (3 * c_plus_one))
        lower = np.exp(np.maximum(regret - 1, 0) ** 2 / (3 * c_plus_one))
        loss, _, learner_loss, _ = yield upper - lower
        r = learner_loss - loss
        regret += r
        c_plus_one += abs(r)


def run_squint(n_experts, horizon):
    regret = np.zeros(n_experts)
    variance = np.zeros(n_experts)
    unnormalized = np.ones(n_experts)
    while True:
        loss, _, learner_loss, _ = yield unnormalized
        r = learner_loss - loss
        regret += r
        variance += r * r
        width = 0.5 / np.sqrt(variance)
        sign = np.where(regret > variance, -1.0, 1.0)
        upper_tail = np.exp(regret / 2 - variance / 4) * special.erfcx(sign * (variance - regret) * width)
        unnormalized = sign * width * (special.erfcx(-sign * regret * width) - upper_tail)


def run_mlpoly(n_experts, horizon):
    regret = np.zeros(n_experts)
    variance = np.zeros(n_experts)
    max_square = 0.0
    unnormalized = np.ones(n_experts)
    while True:
        loss, _, learner_loss, _ = yield unnormalized
        r = learner_loss - loss
        squares = r * r
        regret += r
        variance += squares
        max_square = max(max_square, squares.max())
        unnormalized = np.maximum(regret, 0) / (variance + max_square)


def run_boa(n_experts, horizon):
    score = np.zeros(n_experts)
    variance = np.zeros(n_experts)
    unnormalized = np.ones(n_experts)
    while True:
        loss, _, learner_loss, _ = yield unnormalized
        r = learner_loss - loss
        variance += r * r
        eta = 1 / np.sqrt(2.2 * variance)
        score += r - eta * r * r
        unnormalized = eta * np.exp(eta * score)


def run_mlprod(n_experts, horizon):
    u = np.full(n_experts, 1 / n_experts)
    variance_plus_one = np.ones(n_experts)
    eta = np.full(n_experts, 0.5)
    while True:
        loss, _, learner_loss, _ = yield eta * u
        r = learner_loss - loss
        variance_plus_one += r * r
        new_eta = np.minimum(0.5, np.sqrt(math.log(n_experts) / variance_plus_one))
        u = (u * (1 + eta * r)) ** (new_eta / eta)
        eta = new_eta


def run_coinbetting(n_experts, horizon):
    outcome_sum = np.zeros(n_experts)
    wealth = np.ones(n_experts)
    bet = np.zeros(n_experts)
    unnormalized = np.ones(n_experts)
    for t in range(2, horizon + 3):
        loss, _, learner_loss, _ = yield unnormalized
        r = learner_loss - loss
        outcome = np.where(bet > 0, r, np.maximum(r, 0))
        outcome_sum += outcome
        wealth += outcome * bet
        bet = outcome_sum * wealth / (t + horizon / 2)
        unnormalized = np.maximum(bet, 0)


def run_fixedshare(n_experts, horizon):
    alpha = 3 / (horizon - 1)
    complexity = 4 * math.log(n_experts) - 3 * math.log(alpha) - (horizon - 4) * math.log1p(-alpha)
    eta = math.sqrt(8 * complexity / horizon)
    unnormalized = np.ones(n_experts)
    while True:
        loss, weights, _, _ = yield unnormalized
        unnormalized = weights * np.exp(-eta * loss)
        unnormalized += alpha / (1 - alpha) / n_experts * unnormalized.sum()


def run_optimistichedge(n_experts, horizon):
    eta = math.sqrt(2 * math.log(n_experts) / horizon)
    loss = np.zeros(n_experts)
    gaps = np.zeros(n_experts)
    while True:
        loss, _, _, gaps = yield compute_softmin(eta, gaps + loss)


def run_regretmatching(n_experts, horizon):
    regret = np.zeros(n_experts)
    unnormalized = np.ones(n_experts)
    while True:
        loss, _, learner_loss, _ = yield unnormalized
        regret += learner_loss - loss
        unnormalized = np.maximum(regret, 0)


def run_budgethedge(n_experts, horizon):
    eta = math.sqrt(8 * math.log(n_experts) / horizon)
    gaps = np.zeros(n_experts)
    budget = 1.0
    while True:
        safe_weights = compute_softmin(eta, gaps)
        safe_weights /= safe_weights.sum()
        leaders = compute_softmin(math.inf, gaps)
        direction = leaders / leaders.sum() - safe_weights
        distance = abs(direction).sum() / 2
        fraction = budget / distance if distance > budget else 1
        loss, _, learner_loss, gaps = yield safe_weights + fraction * direction
        budget += eta / 8 - math.log(safe_weights @ np.exp(-eta * loss)) / eta - learner_loss


def run_cover(n_experts, horizon):
    gap = 0.0
    for n in range(horizon - 1, -2, -1):
        x = (1 - gap + n) / 2
        j = math.floor(x)
        # Linear interpolation of the binomial CDF between j − 1 and j.
        first_weight = sum(
            fraction * special.bdtr(min(count, n), n, 0.5)
            for count, fraction in ((j - 1, j + 1 - x), (j, x - j))
            if count >= 0
        )
        *_, gaps = yield np.array([first_weight, 1 - first_weight])
        gap = gaps[0] - gaps[1]


GAP_ALGORITHMS = {
    "adahedge": run_adahedge,
    "budgethedge": run_budgethedge,
    "cbms": run_cbms,
    "cover": run_cover,
    "decreasinghedge": run_decreasinghedge,
    "flipflop": run_flipflop,
    "ftl": run_ftl,
    "hedge": run_hedge,
    "optimistichedge": run_optimistichedge,
    "safehedge": run_safehedge,
}
ALGORITHMS = GAP_ALGORITHMS | {
    "adanormalhedge": run_adanormalhedge,
    "boa": run_boa,
    "coinbetting": run_coinbetting,
    "fixedshare": run_fixedshare,
    "mlpoly": run_mlpoly,
    "mlprod": run_mlprod,
    "normalhedge": run_normalhedge,
    "regretmatching": run_regretmatching,
    "squint": run_squint,
    "uniform": run_uniform,
}
