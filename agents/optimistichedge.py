from agents._constant_rate import TunableRateWeights
from agents._exponential import compute_softmin
from expert_env import PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import assign, update_gaps


class OptimisticHedge(TunableRateWeights):
    """Hedge that predicts that the previous round's losses will repeat (Rakhlin and Sridharan, 2013).

    With m the previous round's losses:

        w ∝ π exp(−η (L + m))

    `eta` is per unit of loss. It defaults to √(2 ln K / T) for losses scaled to [0, 1]. The regret is at most
    ln K / η + (η/8) Σ range(l − m)², which is small when the losses change slowly. When they alternate, that
    bound at the default rate is √(2T ln K), twice SafeHedge's.

    >>> from expert_env import play
    >>> run = play(OptimisticHedge(eta=1), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # 1 : exp(−2)
    [0.881, 0.119]
    """

    _RANGE_FACTOR = 2  # range(l − m) ≤ 2
    predicted_gaps: PerExpert  # The gaps of L + m

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        update_gaps(experts.gaps, loss, weights)
        assign(experts.predicted_gaps, experts.gaps)
        update_gaps(experts.predicted_gaps, loss, weights)
        compute_softmin(experts.prior, experts.predicted_gaps, state.rate, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray | None:
        return self._compute_bound(setting, t)
