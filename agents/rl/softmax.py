"""Policies whose mean action is a weight vector, for any number of experts.

Saved models refer to these classes and their layer attributes by name, so the names must not change.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import Actor as TD3Actor
from stable_baselines3.td3.policies import TD3Policy
from torch import nn

# tanh never reaches 1, so a squashed action is the weights times this. The environment renormalizes it.
SQUASHED_TOTAL = 0.9


class SoftmaxWeights(nn.Module):
    """Maps observations (batch, 3K + 2) to weights (batch, K).

    With u = gap / √(t + 1), an expert's score is −√(ln K) × (c₁ u + c₂ u² + c₃ u³ + c₄ u √(t / T)), and the
    weights are the softmax of the scores. From K and the fraction of rounds left, a network computes the
    coefficients c, and for c₁ and c₂ a gain that decays as the regret grows. Initially c is near 0.

    Every input is scale-free, so a policy trained on short horizons transfers to long ones. The last losses
    are not an input, since an adversary can exploit a policy that extrapolates patterns. And c cannot grow
    with the regret: a policy that takes more risk as its regret grows has an unbounded worst case.
    """

    def __init__(
        self, net_arch: Sequence[int] | dict[str, list[int]] = (32, 32), activation: type[nn.Module] = nn.Tanh
    ) -> None:
        super().__init__()
        hidden_sizes = list(net_arch.get("pi", []) if isinstance(net_arch, dict) else net_arch)
        output_layer = nn.Linear(hidden_sizes[-1] if hidden_sizes else 2, 6)
        output_layer.weight.data *= 0.01
        output_layer.bias.data.zero_()
        self.network = nn.Sequential(*create_mlp(2, -1, hidden_sizes, activation), output_layer)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        n_experts = observations.shape[1] // 3
        root_log_k = math.sqrt(math.log(max(n_experts, 2)))
        remaining = observations[:, -2:-1]
        squashed = observations[:, 2 * n_experts :]
        unsquashed = squashed / (1 - squashed.abs()).clamp_min(1e-6)  # The inverse of x / (1 + |x|).
        u = unsquashed[:, :n_experts]
        regret = unsquashed[:, -1:]
        inputs = torch.cat([2 * remaining - 1, torch.full_like(remaining, 2 - 2 / root_log_k)], dim=1)
        c12, c34, gains = self.network(inputs).split(2, dim=1)
        decay = 4 - 4 * torch.tanh(regret * (2.5 / root_log_k))
        c12 = c12 * (nn.functional.softplus(2 * gains) * decay).clamp_max(9).exp()
        # Unlike an exponential, the absolute value keeps its gradient near 0, so training cannot stall there.
        c1, c2, c3, c4 = (-root_log_k * torch.cat([c12, c34], dim=1).abs()).split(1, dim=1)
        return (u * (c1 + u * (c2 + u * c3) + c4 * (1 - remaining).clamp_min(0).sqrt())).softmax(1)


class _LinearValueFunction(nn.Module):
    """A value function that is linear in the mean gap, the fraction of rounds left and the regret."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(3, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        gaps = observations[:, 2 * (observations.shape[1] // 3) : -2]
        return self.linear(torch.cat([gaps.mean(1, keepdim=True), observations[:, -2:]], dim=1))


class SoftmaxPolicy(ActorCriticPolicy):
    """For PPO and A2C. The noise on a weight w is exp(`log_std_init`) × √w, and is not learned."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("log_std_init", -2.0)
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        if self.use_sde or not isinstance(self.action_space, Box):
            raise ValueError("SoftmaxPolicy requires continuous actions, without use_sde; use another policy")
        self.mlp_extractor = MlpExtractor(self.features_dim, [], self.activation_fn, self.device)
        self.action_net = SoftmaxWeights(self.net_arch, self.activation_fn)
        self.value_net = _LinearValueFunction()  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(self.parameters(), **self.optimizer_kwargs, lr=lr_schedule(1))  # type: ignore[call-arg]

    def _get_action_dist_from_latent(self, latent_pi: torch.Tensor) -> Distribution:
        weights = self.action_net(latent_pi)
        # Constant noise on many small weights would dominate the leader's weight.
        std = math.exp(self.log_std_init) * (weights.detach() + 0.01 / weights.shape[1]).sqrt()
        self.action_dist.distribution = torch.distributions.Normal(weights, std, validate_args=False)
        return self.action_dist

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        """Return the deterministic actions, for any number of experts."""
        return self.action_net(observations)


class _PreTanhWeights(SoftmaxWeights):
    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return (SQUASHED_TOTAL * super().forward(observations)).atanh()


class _ConstantLogStd(nn.Module):
    def __init__(self, value: float) -> None:
        super().__init__()
        self.value = value

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return observations.new_full((len(observations), observations.shape[1] // 3), self.value)


class SoftmaxSACPolicy(SACPolicy):
    """For SAC. The actor plays any number of experts; the critics are used only in training."""

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> SACActor:
        self.actor_kwargs["net_arch"] = []
        actor = super().make_actor(features_extractor)
        actor.mu = _PreTanhWeights(self.net_arch, self.activation_fn)
        actor.log_std = _ConstantLogStd(actor.log_std_init)  # type: ignore[assignment]
        return actor.to(self.device)

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return self.actor.mu(observations).tanh() / SQUASHED_TOTAL


class SoftmaxTD3Policy(TD3Policy):
    """For TD3 and DDPG. The actor plays any number of experts; the critics are used only in training."""

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> TD3Actor:
        actor = super().make_actor(features_extractor)
        actor.mu = nn.Sequential(SoftmaxWeights(self.net_arch, self.activation_fn))
        return actor.to(self.device)

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return self.actor.mu(observations)


AnySoftmaxPolicy = SoftmaxPolicy | SoftmaxSACPolicy | SoftmaxTD3Policy
