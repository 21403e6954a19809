"""Train stable-baselines3 models, and score them as agents. Requires the `rl` extra."""

import importlib.util

if importlib.util.find_spec("stable_baselines3") is None:
    raise ModuleNotFoundError(
        'stable-baselines3 is not installed; in a clone of expert-env, run: pip install ".[rl]"',
        name="stable_baselines3",
    )

from agents.rl.agent_policy import as_policy
from agents.rl.policy_agent import PolicyAgent
from agents.rl.shared import SharedDQNPolicy, SharedPolicy, SharedSACPolicy, SharedTD3Policy
from agents.rl.softmax import SoftmaxPolicy, SoftmaxSACPolicy, SoftmaxTD3Policy
from agents.rl.training import Training, TrainingInterrupted, train
from agents.rl.vec_env import ExpertVecEnv

__all__ = [
    "ExpertVecEnv",
    "PolicyAgent",
    "SharedDQNPolicy",
    "SharedPolicy",
    "SharedSACPolicy",
    "SharedTD3Policy",
    "SoftmaxPolicy",
    "SoftmaxSACPolicy",
    "SoftmaxTD3Policy",
    "Training",
    "TrainingInterrupted",
    "as_policy",
    "train",
]
