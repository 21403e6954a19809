"""Variance reduction for the training reward."""

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from agents.rl.softmax import AnySoftmaxPolicy


class RelativeReward(VecEnvWrapper):
    """Subtracts the reward of baseline weights on the same losses, and divides by `loss_scale`.

    The baseline does not depend on the action, so the optimal policy is unchanged. It is uniform weights, or
    the mean action of `baseline_policy` once that is set, which leaves only the effect of exploration.
    If a `VecNormalize` scales the rewards, its scale replaces `loss_scale`.
    """

    def __init__(self, venv: VecEnv, loss_scale: float) -> None:
        super().__init__(venv)
        self.baseline_policy: AnySoftmaxPolicy | None = None
        self._loss_scale = loss_scale
        self._normalizer = unwrap_vec_normalize(venv)

    def reset(self) -> VecEnvObs:
        self._observations = self.venv.reset()
        return self._observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        losses = np.array([info["loss"] for info in infos])
        if self.baseline_policy is None:
            baseline_loss = losses.mean(axis=1)
        else:
            inputs = torch.as_tensor(
                self._observations, dtype=torch.float32, device=self.baseline_policy.device
            )
            with torch.inference_mode():
                weights = self.baseline_policy.compute_actions(inputs).cpu().numpy()
            baseline_loss = np.einsum("gk,gk->g", weights, losses) / weights.sum(axis=1, dtype=np.float64)
        self._observations = observations
        if self._normalizer and self._normalizer.norm_reward:
            raw_rewards = self._normalizer.get_original_reward()
            normalize = self._normalizer.normalize_reward
            rewards = rewards - normalize(raw_rewards) + normalize(raw_rewards + baseline_loss)
        else:
            rewards = (rewards + baseline_loss) / self._loss_scale
        return observations, rewards, dones, infos
