from numpy.typing import ArrayLike

from agents.hedge import Hedge


class SafeHedge(Hedge):
    """Hedge with the learning rate that minimizes its worst-case regret bound.

    With losses scaled to [0, 1]:

        w ∝ π exp(−η L),   η = √(8 ln K / T)

    The regret after T rounds is at most √(T ln K / 2) (Cesa-Bianchi and Lugosi, 2006, theorem 2.2). It is
    close to that bound on easy data too.

    >>> from expert_env import play
    >>> round(play(SafeHedge(), "HedgeAdversary-v0").final_regret, 4)  # The leader changes every round.
    9.5479
    """

    needs_horizon = True
    needs_loss_range = True

    def __init__(self, *, prior: ArrayLike | None = None) -> None:
        super().__init__(prior=prior)
        self.eta = None  # `start` tunes the rate to the setting.
