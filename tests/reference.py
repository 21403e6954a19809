"""Every algorithm, transcribed from its equations in 50-digit arithmetic. It shares no code with the agents.

`run_<name>` is the algorithm of the agent registered as <name>. It is a generator that yields each round's
unnormalized weights and receives (losses, normalized weights). Losses are in [0, 1].
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 50
TOLERANCE = mp.mpf(10) ** -40

exp = np.frompyfunc(mp.exp, 1, 1)
sqrt = np.frompyfunc(mp.sqrt, 1, 1)


def make_vector(values):
    return np.array([mp.mpf(value) for value in values], dtype=object)


def clip_at_zero(values):
    return make_vector(max(value, 0) for value in values)


def get_algorithm(name):
    """Return the algorithm of the agent registered as `name`, or None if it has no reference."""
    return globals().get(f"run_{name}")


def play_reference(name, losses, prior=None, **parameters):
    """Return the weights, shaped (T, K), and the regrets, shaped (T,), of the agent registered as `name`."""
    horizon, n_experts = losses.shape
    prior = make_vector([1] * n_experts if prior is None else prior)
    prior = prior / prior.sum()
    algorithm = get_algorithm(name)(prior, -mp.log(min(prior)), horizon, **parameters)
    unnormalized = next(algorithm)
    regret = 0 * prior
    weights = []
    regrets = []
    for t, row in enumerate(losses):
        w = unnormalized / unnormalized.sum() if unnormalized.sum() else prior
        loss = make_vector(row)
        regret = regret + (w @ loss - loss)
        weights.append(w)
        regrets.append(max(regret))
        if t + 1 < horizon:
            unnormalized = algorithm.send((loss, w))
    return np.array(weights, dtype=float), np.array(regrets, dtype=float)


def compute_mix(prior, eta, cumulative_loss):
    """Return Hedge's weights and cumulative mix loss, as in figure 10 of the thesis."""
    leader_loss = min(cumulative_loss)
    if eta == mp.inf:
        unnormalized = np.where(cumulative_loss - leader_loss < TOLERANCE, prior, mp.mpf(0))
        return unnormalized / unnormalized.sum(), leader_loss
    unnormalized = prior * exp(-eta * (cumulative_loss - leader_loss))
    return unnormalized / unnormalized.sum(), leader_loss - mp.log(unnormalized.sum()) / eta


def compute_hedge_weights(prior, eta, cumulative_loss):
    return compute_mix(prior, eta, cumulative_loss)[0]


def compute_mixability_gap(prior, eta, cumulative_loss, loss):
    w, old_mix_loss = compute_mix(prior, eta, cumulative_loss)
    _, new_mix_loss = compute_mix(prior, eta, cumulative_loss + loss)
    delta = w @ loss - (new_mix_loss - old_mix_loss)
    return delta if delta > TOLERANCE else 0


def run_uniform(prior, log_k, horizon):
    while True:
        yield prior


def run_hedge(prior, log_k, horizon, eta=1):
    cumulative_loss = 0 * prior
    while True:
        loss, _ = yield compute_hedge_weights(prior, mp.mpf(eta), cumulative_loss)
        cumulative_loss += loss


def run_ftl(prior, log_k, horizon):
    return run_hedge(prior, log_k, horizon, mp.inf)


def run_safehedge(prior, log_k, horizon):
    return run_hedge(prior, log_k, horizon, mp.sqrt(8 * log_k / horizon))


def run_decreasinghedge(prior, log_k, horizon):
    cumulative_loss = 0 * prior
    for t in range(1, horizon + 1):
        loss, _ = yield compute_hedge_weights(prior, 2 * mp.sqrt(log_k / t), cumulative_loss)
        cumulative_loss += loss


def run_cbms(prior, log_k, horizon):
    c = mp.sqrt(2 * (mp.sqrt(2) - 1) / (mp.e - 2))
    cumulative_loss = 0 * prior
    variance = 0
    while True:
        eta = min(1, c * mp.sqrt(log_k / variance)) if variance else 1
        loss, w = yield compute_hedge_weights(prior, eta, cumulative_loss)
        cumulative_loss += loss
        variance += w @ (loss - w @ loss) ** 2


def run_adahedge(prior, log_k, horizon):
    cumulative_loss = 0 * prior
    delta = 0
    while True:
        eta = log_k / delta if delta else mp.inf
        loss, _ = yield compute_hedge_weights(prior, eta, cumulative_loss)
        delta += compute_mixability_gap(prior, eta, cumulative_loss, loss)
        cumulative_loss += loss


def run_flipflop(prior, log_k, horizon, phi=2.37, alpha=1.243):
    factors = [mp.mpf(phi) / alpha, mp.mpf(alpha)]
    cumulative_loss = 0 * prior
    deltas = [0, 0]
    regime = 0  # 0 follows the leader, and 1 plays AdaHedge.
    while True:
        eta = log_k / deltas[1] if regime and deltas[1] else mp.inf
        loss, _ = yield compute_hedge_weights(prior, eta, cumulative_loss)
        deltas[regime] += compute_mixability_gap(prior, eta, cumulative_loss, loss)
        cumulative_loss += loss
        if deltas[regime] > factors[regime] * deltas[1 - regime] + TOLERANCE:
            regime = 1 - regime


def solve_normalhedge_scale(prior, log_k, r):
    bracket = max(r) ** 2 / (2 * log_k + 3), max(r) ** 2
    return mp.findroot(lambda c: mp.log(prior @ exp(r**2 / (2 * c))) - 1, bracket, solver="anderson")


def run_normalhedge(prior, log_k, horizon):
    regret = 0 * prior
    unnormalized = prior
    while True:
        loss, w = yield unnormalized
        regret += w @ loss - loss
        r = clip_at_zero(regret)
        if max(r) > TOLERANCE:
            c = solve_normalhedge_scale(prior, log_k, r)
            unnormalized = prior * r / c * exp(r**2 / (2 * c))


def generate_potential_weights(prior, compute_weight, compute_increment):
    """Yield the weights π × compute_weight(Σr, Σ compute_increment(r)), for instantaneous regrets r."""
    regret = 0 * prior
    increment_sum = 0 * prior
    while True:
        loss, w = yield prior * [compute_weight(*sums) for sums in zip(regret, increment_sum, strict=True)]
        r = w @ loss - loss
        regret += r
        increment_sum += compute_increment(r)


def run_adanormalhedge(prior, log_k, horizon):
    def compute_phi(r, c):
        return mp.exp(max(r, 0) ** 2 / (3 * c))

    def compute_weight(r, c):
        return compute_phi(r + 1, c + 1) - compute_phi(r - 1, c + 1)

    return generate_potential_weights(prior, compute_weight, abs)


def run_squint(prior, log_k, horizon):
    def compute_weight(r, v):
        with mp.workdps(20):
            return mp.quad(lambda eta: mp.exp(eta * r - eta**2 * v), [0, 0.5], method="gauss-legendre")

    return generate_potential_weights(prior, compute_weight, np.square)


def run_mlpoly(prior, log_k, horizon):
    regret = 0 * prior
    variance = 0 * prior
    max_square = 0
    while True:
        loss, w = yield (
            prior * clip_at_zero(regret) / (variance + max_square) if max_square > TOLERANCE else prior
        )
        r = w @ loss - loss
        regret += r
        variance += r**2
        max_square = max(max_square, *r**2)


def run_boa(prior, log_k, horizon):
    score = 0 * prior
    variance = 0 * prior
    unnormalized = prior
    while True:
        loss, w = yield unnormalized
        r = w @ loss - loss
        variance += r**2
        has_rate = variance > TOLERANCE**2
        eta = 1 / sqrt(mp.mpf("2.2") * variance[has_rate])
        score[has_rate] += r[has_rate] - eta * r[has_rate] ** 2
        unnormalized = prior.copy()
        if has_rate.any():
            terms = prior[has_rate] * eta * exp(eta * score[has_rate])
            unnormalized[has_rate] = prior[has_rate].sum() * terms / terms.sum()


def run_mlprod(prior, log_k, horizon):
    def compute_rates(variance):
        return make_vector(min(mp.mpf(1) / 2, mp.sqrt(log_k / (1 + v))) for v in variance)

    u = 0 * prior + mp.exp(-log_k)
    variance = 0 * prior
    while True:
        eta = compute_rates(variance)
        loss, w = yield prior * eta * u
        r = w @ loss - loss
        variance += r**2
        u = (u * (1 + eta * r)) ** (compute_rates(variance) / eta)


def run_coinbetting(prior, log_k, horizon):
    outcome_sum = 0 * prior
    wealth = 0 * prior + 1
    for t in range(1, horizon + 1):
        bet = outcome_sum * wealth / (t + mp.mpf(horizon) / 2)
        loss, w = yield prior * clip_at_zero(bet)
        outcome = make_vector(r if b > 0 else max(r, 0) for r, b in zip(w @ loss - loss, bet, strict=True))
        outcome_sum += outcome
        wealth += outcome * bet


def run_fixedshare(prior, log_k, horizon, eta=None, alpha=None, n_switches=3):
    alpha = mp.mpf(n_switches) / (horizon - 1) if alpha is None else mp.mpf(alpha)
    if eta is None:
        entropy = -alpha * mp.log(alpha) - (1 - alpha) * mp.log(1 - alpha)
        eta = mp.sqrt(8 * ((n_switches + 1) * log_k + (horizon - 1) * entropy) / horizon)
    unnormalized = prior
    while True:
        loss, w = yield unnormalized
        posterior = w * exp(-eta * loss)
        unnormalized = (1 - alpha) * posterior / posterior.sum() + alpha * prior


def run_optimistichedge(prior, log_k, horizon, eta=None):
    eta = mp.sqrt(2 * log_k / horizon) if eta is None else eta
    cumulative_loss = 0 * prior
    loss = 0 * prior
    while True:
        loss, _ = yield prior * exp(-eta * (cumulative_loss + loss))
        cumulative_loss += loss


def run_regretmatching(prior, log_k, horizon, plus=False):
    regret = 0 * prior
    while True:
        loss, w = yield prior * clip_at_zero(regret)
        regret += w @ loss - loss
        if plus:
            regret = clip_at_zero(regret)


def run_budgethedge(prior, log_k, horizon, slack=1):
    eta = mp.sqrt(8 * log_k / horizon)
    cumulative_loss = 0 * prior
    budget = mp.mpf(slack)
    while True:
        p = compute_hedge_weights(prior, eta, cumulative_loss)
        f = compute_hedge_weights(prior, mp.inf, cumulative_loss)
        d = abs(f - p).sum() / 2
        loss, w = yield f if d <= budget else p + budget / d * (f - p)
        budget += eta / 8 - mp.log(p @ exp(-eta * loss)) / eta - w @ loss
        cumulative_loss += loss


def run_cover(prior, log_k, horizon):
    gap = 0
    for n in range(horizon - 1, -1, -1):
        first_weight = sum(
            mp.binomial(n, b) * min(max((1 - gap - (2 * b - n)) / mp.mpf(2), 0), 1) for b in range(n + 1)
        )
        loss, _ = yield make_vector([first_weight, 2**n - first_weight])
        gap += loss[0] - loss[1]


def run_anytimeoptimal(prior, log_k, horizon):
    gamma = mp.findroot(lambda x: mp.hyp1f1(-0.5, 0.5, x * x / 2), 1.3)
    kappa = 1 / (mp.sqrt(2 * mp.pi) * mp.erfi(gamma / mp.sqrt(2)))

    def compute_potential(t, g):
        if g < 0:  # The same regret, relative to the other expert.
            return compute_potential(t, -g) + g
        if g > gamma * mp.sqrt(t):
            return gamma * mp.sqrt(t) / 2
        return g / 2 + kappa * mp.sqrt(t) * mp.hyp1f1(-0.5, 0.5, g * g / (2 * t))

    gap = mp.mpf(0)
    for t in range(1, horizon + 1):
        nonleader_weight = (compute_potential(t, abs(gap) + 1) - compute_potential(t, abs(gap) - 1)) / 2
        first_weight = nonleader_weight if gap > 0 else 1 - nonleader_weight
        loss, _ = yield make_vector([first_weight, 1 - first_weight])
        gap += loss[0] - loss[1]


def run_smart(prior, log_k, horizon):
    cumulative_loss = 0 * prior
    learner_loss = 0
    n_rounds = 0
    while learner_loss - min(cumulative_loss) <= mp.sqrt(horizon * log_k / 2):
        loss, w = yield compute_hedge_weights(prior, mp.inf, cumulative_loss)
        cumulative_loss += loss
        learner_loss += w @ loss
        n_rounds += 1
    yield from run_safehedge(prior, log_k, horizon - n_rounds)


def run_gradientdescent(prior, log_k, horizon):
    """Works on x = w / π, the weight of each duplicate of an expert, and projects it by sorting."""
    x = 0 * prior + 1
    squared_norm_sum = 0
    while True:
        loss, _ = yield prior * x
        gradient = loss - prior @ loss
        squared_norm_sum += prior @ gradient**2
        if squared_norm_sum > TOLERANCE:
            x = x - gradient * mp.sqrt(mp.exp(log_k) / squared_norm_sum)
        order = np.argsort(-x)
        x = clip_at_zero(x - max((np.cumsum((prior * x)[order]) - 1) / np.cumsum(prior[order])))
