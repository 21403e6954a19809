import math

from agents._exponential import ExponentialWeights, compute_leader_weights, merge_ties
from expert_env import PerExpert, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import update_gaps


class FollowTheLeader(ExponentialWeights):
    """Puts all weight on the experts with the minimum cumulative loss.

        w ∝ π where L = min L, and 0 elsewhere

    Cumulative losses that differ only by rounding error are tied. The regret is at most the number of leader
    changes: small on i.i.d. losses, and T/2 when the leader alternates between two experts.

    >>> from expert_env import play
    >>> round(play(FollowTheLeader(), "HedgeAdversary-v0").final_regret, 4)  # The leader changes every round.
    499.75
    """

    depends_on_gaps_only = True
    rate: float = math.inf
    gap_errors: PerExpert

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        update_gaps(experts.gaps, loss, weights)
        merge_ties(experts.gaps, experts.gap_errors, loss)
        compute_leader_weights(experts.prior, experts.gaps, weights)
