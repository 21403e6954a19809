"""Default policies and hyperparameters of the stable-baselines3 algorithms."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from agents.rl.shared import SHARED_POLICIES, SharedDQNPolicy, SharedPolicy
from agents.rl.softmax import AnySoftmaxPolicy, SoftmaxPolicy, SoftmaxSACPolicy, SoftmaxTD3Policy
from expert_env.validation import make_unknown_name_error

type Keywords = Mapping[str, Any]
type AlgorithmLike = str | type[BaseAlgorithm]
type PolicyLike = str | type[BasePolicy] | None

# Sub-environments start together, so a rollout covers every round only if it is a whole episode.
TRAINING_HORIZON = 100
N_MINIBATCHES = 4


@dataclasses.dataclass(frozen=True)
class AlgorithmConfig:
    """An algorithm's class and the defaults of `train` for it."""

    cls: type[BaseAlgorithm]
    shared_policy: type[BasePolicy] | None = None
    steps: int = 300_000
    n_envs: int = 8
    learning_rate: float | None = None
    """The initial rate, which decays linearly to 0. None keeps the class's own rate and network."""
    hyperparameters: Keywords = dataclasses.field(default_factory=dict)

    @property
    def hyperparameter_names(self) -> set[str]:
        """The constructor's parameters, including those that it forwards to its base classes."""
        names: set[str] = set()
        for base in self.cls.__mro__:
            specification = inspect.getfullargspec(base.__init__)  # type: ignore[misc]
            names.update(specification.args, specification.kwonlyargs)
            if specification.varkw is None:
                break
        return names - {"self", "policy", "env", "seed", "_init_setup_model"}

    @property
    def needs_discrete_actions(self) -> bool:
        return any("DQN" in base.__name__ for base in self.cls.__mro__)

    def resolve_policy(
        self,
        policy: PolicyLike,
        policy_keywords: Iterable[str],
        is_discrete: bool,
        has_raw_observations: bool,
    ) -> type[BasePolicy]:
        """Return the class that `policy` names, or the default for these spaces and `policy_kwargs` keys."""
        if issubclass(self.cls, OffPolicyAlgorithm) and is_discrete != self.needs_discrete_actions:
            expected = "continuous" if is_discrete else "discrete"
            raise ValueError(f'{self.cls.__name__} requires an environment with actions="{expected}"')
        aliases = self.cls.policy_aliases
        mlp = next(iter(aliases.values()))
        shared = SharedPolicy if is_discrete and self.shared_policy is SoftmaxPolicy else self.shared_policy
        by_name = {"mlp": mlp} | {name.lower(): cls for name, cls in aliases.items()}
        if isinstance(policy, type):
            resolved = policy
        elif policy in (None, "shared") and shared and has_raw_observations:
            resolved = shared
        elif policy == "shared":
            requirement = "unmodified observations" if shared else f"one of {', '.join(ALGORITHMS)}"
            raise ValueError(f'policy="shared" requires {requirement}; use policy="mlp"')
        elif (name := str(policy or "mlp").lower()) in by_name:
            resolved = by_name[name]
        else:
            raise make_unknown_name_error("policy", policy, ["shared", "mlp", *aliases])
        unsupported = {"net_arch", "activation_fn"}.intersection(policy_keywords)
        if not unsupported or resolved not in SHARED_POLICIES:
            return resolved
        if policy is None:
            return mlp
        raise ValueError(f'{resolved.__name__} has a fixed network; for {max(unsupported)}, use policy="mlp"')

    def make_model(
        self, policy: type[BasePolicy], env: VecEnv, steps: int, seed: int, overrides: Keywords
    ) -> BaseAlgorithm:
        """Build an untrained model. `overrides` replace the default hyperparameters."""
        is_softmax = issubclass(policy, AnySoftmaxPolicy)
        # An action does not affect later losses, so gamma is 0.
        defaults = {"gamma": 0.0, "device": "cpu", "learning_starts": steps // 15, **self.hyperparameters}
        network: dict[str, object] = {}
        if self.learning_rate is not None:
            defaults["learning_rate"] = LinearSchedule(self.learning_rate, 0.0, 1.0)
            network = {"net_arch": [32, 32], "activation_fn": torch.nn.Tanh}
        if issubclass(self.cls, PPO | A2C) or (issubclass(self.cls, SAC) and is_softmax):
            network["log_std_init"] = -2.0 if is_softmax else -1.0
        if issubclass(self.cls, PPO):
            rollout_size = overrides.get("n_steps", defaults["n_steps"]) * env.num_envs
            n_minibatches = N_MINIBATCHES if is_softmax else 4 * N_MINIBATCHES
            defaults["batch_size"] = max(2, rollout_size // n_minibatches)
            defaults["n_epochs"] = 2 if is_softmax else 4
        if issubclass(self.cls, TD3):
            mean = np.zeros(env.action_space.shape or ())
            defaults["action_noise"] = NormalActionNoise(mean, mean + (0.1 if is_softmax else 0.3))
        arguments = {name: defaults[name] for name in defaults.keys() & self.hyperparameter_names}
        arguments |= overrides
        arguments["policy_kwargs"] = network | (overrides.get("policy_kwargs") or {})
        return self.cls(policy, env, seed=seed, **arguments)


ALGORITHMS = {
    "ppo": AlgorithmConfig(PPO, SoftmaxPolicy, 1_920_000, 128, 3e-3, {"n_steps": TRAINING_HORIZON}),
    "a2c": AlgorithmConfig(
        A2C, SoftmaxPolicy, 1_280_000, 128, 3e-3, {"n_steps": 20, "normalize_advantage": True}
    ),
    "sac": AlgorithmConfig(
        SAC, SoftmaxSACPolicy, 300_000, 64, 2e-3, {"buffer_size": 100_000, "ent_coef": 0.001}
    ),
    "td3": AlgorithmConfig(
        TD3,
        SoftmaxTD3Policy,
        300_000,
        64,
        2e-3,
        {"buffer_size": 100_000, "gradient_steps": 2, "policy_delay": 4},
    ),
    "dqn": AlgorithmConfig(
        DQN, SharedDQNPolicy, 300_000, 64, 2e-3, {"buffer_size": 100_000, "batch_size": 256, "train_freq": 1}
    ),
}


def resolve_algorithm(algo: AlgorithmLike) -> AlgorithmConfig:
    """Return the config for a name or a class. A subclass inherits the defaults of its base class."""
    if isinstance(algo, str):
        if algo.lower() not in ALGORITHMS:
            raise make_unknown_name_error("algorithm", algo, ALGORITHMS)
        return ALGORITHMS[algo.lower()]
    if not (isinstance(algo, type) and issubclass(algo, BaseAlgorithm)):
        raise TypeError(f"algo must be a name, such as 'ppo', or a stable-baselines3 class, got {algo!r}")
    for config in ALGORITHMS.values():
        if issubclass(algo, config.cls):
            return dataclasses.replace(config, cls=algo)
    if issubclass(algo, OnPolicyAlgorithm | OffPolicyAlgorithm):
        return AlgorithmConfig(algo)
    return AlgorithmConfig(algo, n_envs=1)
