from expert_env import CompiledAgent, StructFields
from expert_env.array_types import FloatArray


class Uniform(CompiledAgent):
    """Plays the prior, which is uniform by default, in every round.

        w = π

    The regret grows linearly whenever one expert is better than the average.

    >>> from expert_env import play
    >>> play(Uniform(), [[0, 1]] * 10).final_regret  # Its loss is ½ per round, and the first expert's is 0.
    5.0
    """

    depends_on_gaps_only = True

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        """Leave `weights` unchanged."""
