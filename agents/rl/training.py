"""`train`, and `Training`, which holds its validated arguments."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor, is_vecenv_wrapped

from agents.rl.callbacks import SharedNetworkCallback, ValidationCallback, Validator, align_eval_envs
from agents.rl.config import AlgorithmLike, Keywords, PolicyLike, resolve_algorithm
from agents.rl.env_factory import EnvFactory, EnvLike, make_env_factory
from agents.rl.policy_agent import PolicyAgent
from agents.rl.rewards import RelativeReward
from agents.rl.softmax import AnySoftmaxPolicy, SoftmaxPolicy
from agents.rl.worst_case import WorstCaseReplay
from expert_env.core.seeding import FIRST_TRAINING_SEED, validate_seeds
from expert_env.progress import ProgressOption, open_progress_reporter
from expert_env.validation import make_unknown_name_error, validate_integer, validate_number

type CallbackLike = BaseCallback | Callable[..., bool]

DEFAULT_ENV = "HedgeStochastic-v0"
DEFAULT_EXPERT_COUNTS = (2, 10)
DEFAULT_WORST_CASE = 0.08
# The default n_envs is reduced until each sub-environment completes this many episodes.
MIN_EPISODES_PER_ENV = 10


def _decaying_rate(remaining: float) -> float:
    """The learning rate schedule that models saved by release 0.1.0 import by this name."""
    return 3e-3 * remaining


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped `train`. `model` is the best checkpoint so far."""

    model: BaseAlgorithm


def train(
    algo: AlgorithmLike = "ppo",
    env: EnvLike | None = None,
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    seed: int = 0,
    worst_case: float | None = None,
    hyperparameters: Keywords | None = None,
    callback: CallbackLike | Sequence[CallbackLike] | None = None,
    n_envs: int | None = None,
    progress: ProgressOption = False,
    **keywords: object,
) -> Any:
    """Train a stable-baselines3 model, and return it at its best checkpoint.

    algo: "ppo", "a2c", "sac", "td3", "dqn", or an algorithm's class, such as sb3-contrib's `TQC`.
    env: an id, an environment, a function that makes one, or a `VecEnv`. The default is independent losses
        and the policy's own worst case; PPO and A2C train on those with 2 and with 10 experts.
    policy: "shared" plays any number of experts, and is the default where it is supported. "mlp" is the
        algorithm's own network. A policy class is used unchanged.
    steps: the number of rounds to train on, rounded up to whole rollouts.
    worst_case: the fraction of games that replay the current policy's worst-case losses. True means 0.08,
        which is the default without `env`. With `env`, the default is 0.
    hyperparameters: arguments for the algorithm's class, such as {"gamma": 0.9, "tensorboard_log": "runs"}.
        Each may also be passed as a keyword.
    callback: one or more stable-baselines3 callbacks.
    n_envs: the number of sub-environments.
    keywords: arguments for the environment, if `env` is an id. `n_experts` may be a list, such as [2, 10].
        Without `horizon`, the built-in families use 100 rounds for training and 1000 for validation.
        HedgeAdversary-v0's `target` defaults to "random".

    The model is validated ten times, on seeds that neither training nor `benchmark` uses. Its
    `learning_curve` has the `steps` and the mean `regret` of each checkpoint, the index of the returned one
    as `kept`, and the same score for `adahedge`. Ctrl-C raises `TrainingInterrupted`. The global generators
    of `random`, NumPy and PyTorch are seeded during training, and restored afterwards.
    """
    training = Training(
        algo,
        env,
        policy=policy,
        steps=steps,
        seeds=[seed],
        worst_case=worst_case,
        hyperparameters=hyperparameters,
        callback=callback,
        n_envs=n_envs,
        **keywords,
    )
    return training.train_model(seed, progress)


class Training:
    """The arguments of `train`. Passed to `benchmark` as an agent, it is trained once for each of `seeds`."""

    def __init__(
        self,
        algo: AlgorithmLike = "ppo",
        env: EnvLike | None = None,
        *,
        policy: PolicyLike = None,
        steps: int | None = None,
        seeds: int | Iterable[int] = 1,
        worst_case: float | None = None,
        hyperparameters: Keywords | None = None,
        callback: CallbackLike | Sequence[CallbackLike] | None = None,
        n_envs: int | None = None,
        **keywords: object,
    ) -> None:
        self.algorithm = resolve_algorithm(algo)
        self.env = DEFAULT_ENV if env is None else env
        self.hyperparameters, self.env_keywords = self._split_keywords(hyperparameters or {}, keywords)
        self.env_factories = self._make_env_factories(self.env_keywords)
        primary = self.env_factories[0]
        is_discrete = isinstance(primary.base_env.action_space, Discrete)
        policy_keywords = self.hyperparameters.get("policy_kwargs") or ()
        self.policy = self.algorithm.resolve_policy(
            policy, policy_keywords, is_discrete, primary.has_raw_observations
        )
        if not issubclass(self.policy, SoftmaxPolicy):
            if len(self.env_factories) > 1:
                raise ValueError('several values of n_experts require "ppo" or "a2c" with policy="shared"')
        elif env is None and keywords.keys().isdisjoint({"n_experts", "means"}):
            default_keywords = {**self.env_keywords, "n_experts": DEFAULT_EXPERT_COUNTS}
            self.env_factories = self._make_env_factories(default_keywords)
        if worst_case is None:  # A policy that selects one expert can be made to lose every round.
            worst_case = env is None and not is_discrete and primary.base_env.setting.n_experts > 1
        self.worst_case = _validate_worst_case(worst_case, self.env_factories)
        self.steps = self.algorithm.steps if steps is None else validate_integer("steps", steps)
        if n_envs is None:
            max_envs = max(4, self.steps // (MIN_EPISODES_PER_ENV * primary.training_horizon))
            n_envs = min(self.algorithm.n_envs, max_envs)
        self.n_envs = validate_integer("n_envs", n_envs)
        self.callbacks = callback if isinstance(callback, Sequence) else [callback]
        self.training_seeds = validate_seeds(seeds)

    def train(self, seed: int, progress: ProgressOption = False) -> PolicyAgent:
        return PolicyAgent(self.train_model(seed, progress))

    def train_model(self, seed: int, progress: ProgressOption = False) -> BaseAlgorithm:
        with _isolate_global_state(), open_progress_reporter(progress) as report_progress:
            models = [self._make_model(index, seed) for index in range(len(self.env_factories))]
            model, *auxiliaries = models
            validators = [
                Validator(models[index], factory, self.worst_case if index == 0 else 0.0)
                for index, factory in enumerate(self.env_factories)
            ]
            validation = ValidationCallback(validators, self.steps, report_progress)
            callbacks = [validation, SharedNetworkCallback(model, auxiliaries)]
            for callback in filter(None, self.callbacks):
                callbacks.append(
                    callback if isinstance(callback, BaseCallback) else ConvertCallback(callback)
                )
            align_eval_envs(callbacks, model.env)  # type: ignore[arg-type]
            try:
                model.learn(self.steps, callback=callbacks)
            except KeyboardInterrupt:
                if not validation.restore_best_checkpoint():
                    raise
                interruption = TrainingInterrupted()
                interruption.model = model
                raise interruption from None
        validation.restore_best_checkpoint()
        return model

    def _split_keywords(self, hyperparameters: Keywords, keywords: Keywords) -> tuple[Keywords, Keywords]:
        """Return all the hyperparameters, and the environment's keywords."""
        valid_names = self.algorithm.hyperparameter_names
        for name in hyperparameters:
            if name not in valid_names:
                category = f"{self.algorithm.cls.__name__} hyperparameter"
                raise make_unknown_name_error(category, name, sorted(valid_names))
            if name in keywords:
                raise ValueError(f"{name} is passed twice: as a keyword, and in hyperparameters")
        inline = {name: keywords[name] for name in sorted(keywords.keys() & valid_names)}
        env_keywords = {name: value for name, value in keywords.items() if name not in valid_names}
        if self.algorithm.needs_discrete_actions and isinstance(self.env, str):
            env_keywords = {"actions": "discrete"} | env_keywords
        return {**hyperparameters, **inline}, env_keywords

    def _make_env_factories(self, keywords: Keywords) -> list[EnvFactory]:
        """Make one factory for each value of `n_experts`."""
        counts = keywords.get("n_experts")
        variants = [keywords]
        if isinstance(counts, Iterable) and not isinstance(counts, str):
            # An empty list is passed on, for the environment to reject.
            variants = [{**keywords, "n_experts": count} for count in counts] or variants
        try:
            return [make_env_factory(self.env, variant) for variant in variants]
        except TypeError as error:
            if "unexpected keyword" not in str(error) or not keywords:
                raise
            raise TypeError(
                f"{error}. train passes every keyword that is not a {self.algorithm.cls.__name__} "
                f"hyperparameter to {self.env}"
            ) from None

    def _make_model(self, index: int, seed: int) -> BaseAlgorithm:
        """Build the model for `env_factories[index]`. Auxiliary models get a quarter of `n_envs`."""
        factory = self.env_factories[index]
        n_envs = self.n_envs if index == 0 else max(1, self.n_envs // 4)
        n_replay_envs = max(1, round(self.worst_case * n_envs)) if self.worst_case else 0
        env = factory.make_training_env(max(1, n_envs - n_replay_envs))
        if n_replay_envs:
            env = replay = WorstCaseReplay(env, n_replay_envs)
        if not (is_vecenv_wrapped(env, VecMonitor) or env.env_is_wrapped(Monitor)[0]):
            env = VecMonitor(env)
        env = RelativeReward(env, factory.base_env.setting.loss_unit)
        model = self.algorithm.make_model(self.policy, env, self.steps, seed, self.hyperparameters)
        if n_replay_envs:
            replay.model = model
        # With gamma > 0, this baseline would also subtract the value of reaching a good state.
        if isinstance(model.policy, AnySoftmaxPolicy) and vars(model).get("gamma") == 0:
            env.baseline_policy = model.policy
        env.seed(FIRST_TRAINING_SEED * (2 + seed) + index * 2**24)
        return model

    def __repr__(self) -> str:
        arguments = {"policy": self.policy.__name__, "steps": self.steps, "seeds": self.training_seeds}
        arguments |= {"worst_case": self.worst_case, **self.hyperparameters, **self.env_keywords}
        formatted = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        return f"Training({self.algorithm.cls.__name__}, {self.env!r}, {formatted})"


def _validate_worst_case(worst_case: float, factories: Sequence[EnvFactory]) -> float:
    if isinstance(worst_case, bool):
        worst_case = DEFAULT_WORST_CASE if worst_case else 0.0
    fraction = validate_number("worst_case", worst_case, 0, 1)
    if fraction == 0:
        return fraction
    for factory in factories:
        if not factory.is_native or isinstance(factory.base_env.action_space, Discrete):
            raise ValueError(
                "worst_case requires continuous actions, and an id or an environment without wrappers"
            )
        if factory.base_env.setting.n_experts < 2 or factory.base_env.setting.loss_range is None:
            raise ValueError("worst_case requires n_experts >= 2 and a known loss_range")
    return fraction


@contextmanager
def _isolate_global_state() -> Iterator[None]:
    """Run PyTorch on one thread, and restore the global generators, which stable-baselines3 seeds.

    One thread is faster for networks this small, and makes the result independent of the number of cores.
    """
    n_threads = torch.get_num_threads()
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(n_threads)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
