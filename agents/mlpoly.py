from agents._regrets import compute_learner_excess, normalize_weights, update_regret_scale
from expert_env import CompiledAgent, PerExpert, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import greater


class MLPoly(CompiledAgent):
    """Polynomial weights with a learning rate for each expert (Gaillard, Stoltz and van Erven, 2014).

    With r = w·l − l the instantaneous regret to each expert, and B the largest r² so far:

        R += r,   V += r²
        w ∝ π R₊ / (V + B)

    This is the scale-free variant of the R package opera. The paper's bound, of order √(K V ln T), assumes a
    constant B. It converges slowly when there are very many experts.

    >>> from expert_env import play
    >>> run = play(MLPoly(), [[0, 0.2, 1], [0, 0, 0]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # r = (0.4, 0.2, −0.6), so the ratio is 0.4 / 0.52 : 0.2 / 0.4.
    [0.606, 0.394, 0.0]
    """

    regret_scale: float  # √B. R and V are stored in this unit, so B is 1 in the weights.
    regret: PerExpert  # R
    variance: PerExpert  # V

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        state.regret_scale = update_regret_scale(
            state.regret_scale, loss, min_loss, learner_excess, experts.regret, experts.variance
        )
        if state.regret_scale == 0:
            return
        inverse_scale = 1 / state.regret_scale
        for k in range(loss.size):
            r = (learner_excess - (loss[k] - min_loss)) * inverse_scale
            experts.regret[k] += r
            experts.variance[k] += r * r
            weights[k] = experts.prior[k] * greater(experts.regret[k], 0.0) / (experts.variance[k] + 1)
        normalize_weights(weights, experts.prior)
