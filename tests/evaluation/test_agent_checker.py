"""`check_agent`."""

import numpy as np
import pytest

import agents
from agents import AdaHedge, SafeHedge
from expert_env import check_agent
from helpers import PerturbedLeader, PlainHedge


class Unnormalized(PlainHedge):
    def act(self):
        return np.exp(-self.total)


class KeepsStateOnReset(PlainHedge):
    def reset(self, setting):
        if len(getattr(self, "total", ())) != setting.n_experts:
            super().reset(setting)


class MutatesInAct(PlainHedge):
    def act(self):
        self.total[0] += 0.01
        return super().act()


class SharesWeights(PlainHedge):
    def reset(self, setting):
        self.weights = np.full(setting.n_experts, 1 / setting.n_experts)

    def act(self):
        return self.weights

    def update(self, loss):
        self.weights = self.weights * np.exp(-loss) / (self.weights @ np.exp(-loss))


class KeepsLoss(PlainHedge):
    def update(self, loss):
        self.total = loss


class ChangesLoss(PlainHedge):
    def update(self, loss):
        loss -= loss.min()
        super().update(loss)


class MutatesBeforeRaising(PlainHedge):
    def update(self, loss):
        self.total[0] += 1
        super().update(np.asarray_chkfinite(loss))


class OnlyFour(PlainHedge):
    def update(self, loss):
        self.total += loss * np.ones(4)


class Unseeded(PlainHedge):
    def reset(self, setting):
        self.total = np.random.default_rng().random(setting.n_experts)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        (Unnormalized(), "round 0.*sum to 2"),
        (KeepsStateOnReset(), "forget everything"),
        (Unseeded(), "setting.seed"),
        (MutatesInAct(), "no side effect"),
        (SharesWeights(), "fresh array"),
        (KeepsLoss(), "copy a loss"),
        (ChangesLoss(), "not change the loss"),
        (MutatesBeforeRaising(), "rejected loss"),
        (OnlyFour(), "with 2 experts.*n_experts="),
    ],
)
def test_error_names_the_violation(agent, reason):
    with pytest.raises(AssertionError, match=f"{type(agent).__name__}.*{reason}"):
        check_agent(agent)


def test_supported_expert_count_is_found():
    check_agent(PlainHedge())
    check_agent(agents.AdaHedge(prior=[1, 2, 3, 4]))
    with pytest.raises(AssertionError, match="rejected every number"):
        check_agent(agents.Cover(), n_experts=3)


class UnderstatedBound(PlainHedge):
    """It reads its seed, in `repr`, but does not use it."""

    def reset(self, setting):
        self.description = repr(setting)
        super().reset(setting)

    def regret_bound(self, setting, rounds):
        return 0.1


class UnderstatedStochasticBound(PerturbedLeader):
    regret_bound = UnderstatedBound.regret_bound


class UnderstatedCompiledBound(SafeHedge):
    def bound(self, setting, t):
        return 1.0


class OrderDependent(AdaHedge):
    depends_on_gaps_only = True


class FalselyDeterministic(PerturbedLeader):
    is_stochastic = False


class CountsGamesInClass(PlainHedge):
    game_count = 0

    def reset(self, setting):
        super().reset(setting)
        CountsGamesInClass.game_count += 1


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        (UnderstatedBound(), "exceeds its own bound"),
        (UnderstatedStochasticBound(), "exceeds its own bound"),
        (UnderstatedCompiledBound(), "exceeds its own bound"),
        (OrderDependent(), "order of the rounds"),
        (FalselyDeterministic(), "is_stochastic = False"),
        (CountsGamesInClass(), "game_count changed"),
    ],
)
def test_false_declaration_is_detected(agent, reason):
    with pytest.raises(AssertionError, match=reason):
        check_agent(agent)


def test_bound_on_expected_regret_and_float32_weights_are_accepted():
    class Float32Sampler(PerturbedLeader):
        def act(self):
            return super().act().astype(np.float32)

        def regret_bound(self, setting, rounds):
            return np.log(setting.n_experts) / self.eta + self.eta * np.asarray(rounds) / 8  # Hedge's

    assert check_agent(Float32Sampler()) is None
