import math

from agents._regrets import compute_learner_excess, update_regret_scale
from expert_env import CompiledAgent, PerExpert, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import EPSILON, accumulate, fast_exp, greater, inline_kernel


class BOA(CompiledAgent):
    """Bernstein online aggregation (Wintenberger, 2017), in the variant of the R package opera.

    With r = w·l − l the instantaneous regret to each expert:

        V += r²,   η = 1 / √(2.2 V),   G += r − η r²
        w ∝ π η exp(η G)

    An expert with V = 0 keeps its prior weight. This variant is scale-free and has no proven bound: an expert
    whose losses stay close to the learner's has a large η and can retain most of the weight.

    >>> from expert_env import play
    >>> run = play(BOA(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # exp(η) : 1, with η = 1 / √0.55
    [0.794, 0.206]
    """

    regret_scale: float
    score: PerExpert  # G
    variance: PerExpert  # V
    rate: PerExpert  # η, or 0 while V = 0

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        variance = experts.variance
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        state.regret_scale = update_regret_scale(
            state.regret_scale, loss, min_loss, learner_excess, experts.score, variance
        )
        if state.regret_scale == 0:
            return
        inverse_scale = 1 / state.regret_scale
        for k in range(loss.size):
            r = _drop_rounding_error(learner_excess - (loss[k] - min_loss), learner_excess) * inverse_scale
            variance[k] += r * r
            experts.rate[k] = 1 / math.sqrt(2.2 * variance[k]) if variance[k] > 0 else 0.0
            experts.score[k] += r - experts.rate[k] * r * r
        _compute_weights(experts.prior, experts.rate, experts.score, weights)


@inline_kernel
def _drop_rounding_error(r: float, learner_excess: float) -> float:
    """Return 0 if `r` is only rounding error, which would give its expert a huge η and all the weight."""
    return r if abs(r) > 16 * EPSILON * learner_excess else 0.0


@inline_kernel
def _compute_weights(prior: FloatArray, rate: FloatArray, score: FloatArray, weights: FloatArray) -> None:
    """Divide the prior mass of the experts with η > 0 among them in proportion to π η exp(η G)."""
    max_exponent = -1e300
    for k in range(weights.size):
        max_exponent = greater(max_exponent, rate[k] * score[k] if rate[k] > 0 else -1e300)
    total = 0.0
    prior_mass = 0.0
    for k in range(weights.size):
        weights[k] = prior[k] * rate[k] * fast_exp(rate[k] * score[k] - max_exponent) if rate[k] > 0 else 0.0
        total = accumulate(total, weights[k])
        prior_mass = accumulate(prior_mass, prior[k] if rate[k] > 0 else 0.0)
    factor = prior_mass / total
    for k in range(weights.size):
        weights[k] = weights[k] * factor if rate[k] > 0 else prior[k]
