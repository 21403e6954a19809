from agents._constant_rate import TunableRateWeights
from agents._exponential import compute_softmin
from expert_env import Setting, Stream, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import inline_kernel, uniform, update_gaps


class FollowThePerturbedLeader(TunableRateWeights):
    """Follows the leader of randomly perturbed cumulative losses (Kalai and Vempala, 2005).

    With independent Gumbel noise G in each round:

        play the expert that minimizes L − (G + ln π) / η

    This is equivalent to sampling one expert from Hedge's weights, which is how it is implemented. `eta` is
    per unit of loss and defaults to SafeHedge's rate. The bound, ln K / η + ηT/8 for losses in [0, 1],
    applies to the expected regret only: a single run can deviate from it by about √T.

    >>> from expert_env import play
    >>> run = play(FollowThePerturbedLeader(), "HedgeBinary-v0", seed=0, keep_weights=True)
    >>> set(run.weights.max(axis=1).tolist())
    {1.0}
    """

    random_stream: Stream

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        super().start(setting, state, experts)
        _sample_one_hot(state.random_stream, experts.weights)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        update_gaps(experts.gaps, loss, weights)
        compute_softmin(experts.prior, experts.gaps, state.rate, weights)
        _sample_one_hot(state.random_stream, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray | None:
        return self._compute_bound(setting, t)


@inline_kernel
def _sample_one_hot(random_stream: Stream, weights: FloatArray) -> None:
    """Replace the distribution `weights` with the one-hot vector of an expert sampled from it."""
    remainder = uniform(random_stream)
    sampled_index = 0
    for k in range(weights.size):
        sampled_index = k if remainder >= 0 and weights[k] > 0 else sampled_index
        remainder -= weights[k]
        weights[k] = 0.0
    weights[sampled_index] = 1.0
