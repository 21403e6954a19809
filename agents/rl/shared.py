"""Policies that score each expert with one shared network, from the whole observation.

They are permutation-equivariant, and a model trained with one number of experts plays with any other.
Saved models refer to these classes and their layer attributes by name, so the names must not change.
"""

import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import Actor as TD3Actor
from stable_baselines3.td3.policies import TD3Policy
from torch import nn

HIDDEN_SIZE = 32


class ExpertScorer(nn.Module):
    """Maps observations (batch, 3K + 2) to a score for each expert (batch, K).

    An expert's inputs are its three features, their deviations from the mean over all experts, and the two
    global features.
    """

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(8, HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(HIDDEN_SIZE, 1),
        )

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        per_expert = observations[:, :-2].unflatten(1, (3, -1)).transpose(1, 2)
        deviations = per_expert - per_expert.mean(1, keepdim=True)
        global_features = observations[:, None, -2:].expand(-1, per_expert.shape[1], -1)
        features = torch.cat([2 * per_expert - 1, 2 * deviations, 2 * global_features], dim=2)
        scores = self.network(features).squeeze(2)
        if self.training:
            return scores
        # Rounding error depends on an expert's index in the batch, and must not break a tie for the maximum.
        max_score = scores.amax(1, keepdim=True)
        return torch.where(max_score - scores < 1e-5, max_score, scores)


class _MeanScore(ExpertScorer):
    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return super().forward(observations).mean(1, keepdim=True)


class SharedPolicy(ActorCriticPolicy):
    """For PPO and A2C."""

    def _build(self, lr_schedule: Schedule) -> None:
        self.net_arch = []
        super()._build(lr_schedule)
        self.action_net = ExpertScorer()
        self.value_net = _MeanScore()  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(self.parameters(), **self.optimizer_kwargs, lr=lr_schedule(1))  # type: ignore[call-arg]

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        """Return the deterministic actions, for any number of experts."""
        scores = self.action_net(observations)
        return scores.argmax(1) if isinstance(self.action_space, Discrete) else scores.clamp(-1, 1)


class SharedSACPolicy(SACPolicy):
    """For SAC. Only the actor is shared; the critics are used only in training."""

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> SACActor:
        self.actor_kwargs["net_arch"] = []
        actor = super().make_actor(features_extractor)
        actor.mu = ExpertScorer()
        actor.log_std = ExpertScorer()  # type: ignore[assignment]
        return actor.to(self.device)

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return self.actor.mu(observations).tanh()


class SharedTD3Policy(TD3Policy):
    """For TD3. Only the actor is shared; the critics are used only in training."""

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> TD3Actor:
        actor = super().make_actor(features_extractor)
        actor.mu = nn.Sequential(ExpertScorer(), nn.Tanh())
        return actor.to(self.device)

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return self.actor.mu(observations)


class SharedDQNPolicy(DQNPolicy):
    """For DQN. An expert's score is the value of choosing it."""

    def make_q_net(self) -> QNetwork:
        q_net = super().make_q_net()
        q_net.q_net = nn.Sequential(ExpertScorer())
        return q_net.to(self.device)

    def compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return self.q_net.q_net(observations).argmax(1)


SHARED_POLICIES = SharedPolicy, SharedSACPolicy, SharedTD3Policy, SharedDQNPolicy
