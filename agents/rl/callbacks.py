"""The callbacks of `train`: validation with checkpoints, and training at several numbers of experts."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from agents.adahedge import AdaHedge
from agents.rl.env_factory import EnvFactory
from agents.rl.policy_agent import PolicyAgent
from agents.rl.worst_case import compute_worst_case_regret
from expert_env.array_types import FloatArray
from expert_env.core.protocols import Agent
from expert_env.core.seeding import FIRST_TRAINING_SEED
from expert_env.evaluation.episode import compute_regrets
from expert_env.progress import ProgressCallback

N_CHECKPOINTS = 10


class Validator:
    """Scores `model` on fixed held-out games: their mean regret, mixed with the worst-case regret."""

    def __init__(self, model: BaseAlgorithm, factory: EnvFactory, worst_case_weight: float) -> None:
        self._model = model
        self._base_env = factory.base_env
        self._worst_case_weight = worst_case_weight
        losses_per_game = self._base_env.setting.known_horizon * self._base_env.setting.n_experts
        n_games = min(128, max(8, 2**21 // losses_per_game)) if factory.is_native else 16
        self._env = factory.make_validation_env(n_games)
        self._episode_lengths = np.zeros(n_games, int)

    def score_model(self) -> float:
        self._env.seed(FIRST_TRAINING_SEED)
        observations = self._env.reset()
        state = None
        regrets = np.zeros(self._env.num_envs)
        is_running = np.ones(self._env.num_envs, bool)
        self._episode_lengths[:] = 0
        while is_running.any():
            actions, state = self._model.predict(observations, state, deterministic=True)  # type: ignore[arg-type]
            observations, _, dones, infos = self._env.step(actions)
            self._episode_lengths += is_running
            for index in np.flatnonzero(dones & is_running):
                regrets[index] = infos[index]["regret"]
            is_running &= ~dones
        return self._compute_score(regrets, lambda: PolicyAgent(self._model))

    def score_adahedge(self) -> float:
        """Use the episode lengths of the last `score_model`, since a wrapper may truncate episodes."""
        rounds, columns = np.unique(self._episode_lengths, return_inverse=True)
        games = np.arange(len(columns))
        seeds = (FIRST_TRAINING_SEED + games).tolist()
        regrets = compute_regrets(AdaHedge(), self._base_env, seeds, rounds)[games, columns]
        return self._compute_score(regrets, AdaHedge)

    def _compute_score(self, regrets: FloatArray, make_agent: Callable[[], Agent]) -> float:
        weight = self._worst_case_weight
        if weight == 0:  # `PolicyAgent` may reject a model that was trained under wrappers.
            return float(regrets.mean())
        worst_case_regret = compute_worst_case_regret(make_agent(), self._base_env.setting)
        return float((1 - weight) * regrets.mean() + weight * worst_case_regret)


class ValidationCallback(BaseCallback):
    """Records the learning curve and the best checkpoint, logs the regret, and reports progress."""

    def __init__(
        self, validators: Sequence[Validator], steps: int, report_progress: ProgressCallback
    ) -> None:
        super().__init__()
        self._validators = validators
        self._total_steps = steps
        self._report_progress = report_progress
        self._episode_regrets: deque[float] = deque(maxlen=100)
        self._scores: list[tuple[int, float]] = []
        self._best_checkpoint: tuple[int, dict[str, object], RunningMeanStd | None] | None = None

    def restore_best_checkpoint(self) -> bool:
        """Restore the best checkpoint and set the model's `learning_curve`. Return False if there is none."""
        if self._best_checkpoint is None:
            return False
        index, parameters, statistics = self._best_checkpoint
        self.model.policy.load_state_dict(parameters)
        if statistics is not None:
            vars(self._get_statistics()).update(vars(statistics))  # Other wrappers hold the same object.
        self.model.learning_curve = {  # type: ignore[attr-defined]
            "steps": [step for step, _ in self._scores],
            "regret": [score for _, score in self._scores],
            "adahedge": self._adahedge_score,
            "kept": index,
        }
        return True

    def _on_step(self) -> bool:
        finished = np.flatnonzero(self.locals.get("dones", ()))
        if finished.size:
            self._episode_regrets.extend(self.locals["infos"][index]["regret"] for index in finished)
            self.logger.record(
                "rollout/ep_regret_mean", sum(self._episode_regrets) / len(self._episode_regrets)
            )
        return True

    def _on_rollout_start(self) -> None:
        self._report_steps(self.model.num_timesteps)
        if self.model.num_timesteps >= len(self._scores) * self._total_steps / (N_CHECKPOINTS - 1):
            self._validate_model()

    def _on_training_end(self) -> None:
        self._validate_model()
        self.logger.dump(self.model.num_timesteps)
        self._report_steps(self._total_steps)

    def _report_steps(self, completed_steps: int) -> None:
        self._report_progress(f"Training {type(self.model).__name__}", completed_steps, self._total_steps)

    def _validate_model(self) -> None:
        score = float(np.mean([validator.score_model() for validator in self._validators]))
        if not self._scores:
            self._adahedge_score = float(
                np.mean([validator.score_adahedge() for validator in self._validators])
            )
        self._scores.append((self.model.num_timesteps, score))
        if score <= min(recorded for _, recorded in self._scores):
            checkpoint = len(self._scores) - 1, self.model.policy.state_dict(), self._get_statistics()
            self._best_checkpoint = copy.deepcopy(checkpoint)
        self.logger.record("validation/regret", score)

    def _get_statistics(self) -> RunningMeanStd | None:
        normalizer = self.model.get_vec_normalize_env()
        return normalizer.obs_rms if normalizer and normalizer.norm_obs else None  # type: ignore[return-value]


class SharedNetworkCallback(BaseCallback):
    """Shares the networks of `primary` with `auxiliaries`, and trains each for one rollout in alternation.

    A model's spaces fix its number of experts, so each number of experts needs its own model.
    """

    def __init__(self, primary: BaseAlgorithm, auxiliaries: Sequence[BaseAlgorithm]) -> None:
        super().__init__()
        self._auxiliaries = auxiliaries
        for model in auxiliaries:
            for name in ("action_net", "value_net", "optimizer"):
                setattr(model.policy, name, getattr(primary.policy, name))
            # stable-baselines3 has no public accessor for the progress that its schedules take.
            model.lr_schedule = lambda _: primary.lr_schedule(primary._current_progress_remaining)  # noqa: SLF001
            model.set_logger(Logger(None, []))

    def _on_rollout_start(self) -> None:
        for model in self._auxiliaries:
            model.learn(1, reset_num_timesteps=False)
        self.model.policy.set_training_mode(False)

    def _on_step(self) -> bool:
        return True


class _IdentityWrapper(VecEnvWrapper):
    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


def align_eval_envs(callbacks: Iterable[BaseCallback], training_env: VecEnv) -> None:
    """Pad each `EvalCallback`'s environment until its `VecNormalize` is as deep as that of `training_env`.

    stable-baselines3 synchronizes statistics by unwrapping both in lockstep, and `train` adds wrappers.
    """
    for callback in callbacks:
        if isinstance(callback, CallbackList):
            align_eval_envs(callback.callbacks, training_env)
        elif isinstance(callback, EvalCallback) and unwrap_vec_normalize(callback.eval_env):
            if unwrap_vec_normalize(training_env):
                while _get_normalizer_depth(callback.eval_env) < _get_normalizer_depth(training_env):
                    callback.eval_env = _IdentityWrapper(callback.eval_env)
        elif child := getattr(callback, "callback", None):
            align_eval_envs([child], training_env)


def _get_normalizer_depth(env: VecEnv) -> int:
    if isinstance(env, VecNormalize) or not isinstance(env, VecEnvWrapper):
        return 0
    return 1 + _get_normalizer_depth(env.venv)
