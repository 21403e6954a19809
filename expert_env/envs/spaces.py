"""The two action spaces: K numbers, or the index of one expert."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from expert_env.array_types import FloatArray
from expert_env.validation import make_unknown_name_error


def make_action_space(actions: str, n_experts: int) -> Box | Discrete:
    if actions == "continuous":
        return Box(-1.0, 1.0, (n_experts,), np.float32)
    if actions == "discrete":
        return Discrete(n_experts)
    raise make_unknown_name_error("actions", actions, ["continuous", "discrete"])


def encode_one_hot(actions: object, shape: tuple[int, ...], n_experts: int) -> FloatArray:
    """Convert discrete `actions`, of `shape` () or (num_envs,), to one-hot vectors."""
    if not shape and isinstance(actions, int | np.integer) and 0 <= actions < n_experts:
        vector = np.zeros(n_experts)  # This path is five times as fast as the general one.
        vector[int(actions)] = 1.0
        return vector
    indices = np.asarray(actions)
    expected = f"one expert, as an integer from 0 to {n_experts - 1}"
    if indices.shape != shape or indices.dtype.kind not in "iu":
        scope = f" for each of {shape[0]} sub-environments" if shape else ""
        raise ValueError(f"a discrete action must name {expected}{scope}, got {actions!r}")
    is_selected = indices[..., None] == np.arange(n_experts)
    if np.count_nonzero(is_selected) < indices.size:
        env_index = int(is_selected.any(axis=-1).argmin())
        subject = f"the action of sub-environment {env_index}" if shape else "the action"
        raise ValueError(f"{subject} must name {expected}, got {indices.flat[env_index]}")
    return is_selected.astype(np.float64)
