"""Functions shared by the agents that support exactly two experts."""

from expert_env import CompiledAgent, Setting, UnsupportedSetting
from expert_env.array_types import FloatArray
from expert_env.numerics import greater, inline_kernel, lesser


def require_two_experts(agent: CompiledAgent, setting: Setting) -> None:
    if setting.n_experts != 2:
        raise UnsupportedSetting(f"{type(agent).__name__} supports only 2 experts, not {setting.n_experts}")


@inline_kernel
def set_weight_pair(weights: FloatArray, first_weight: float) -> None:
    """Write `first_weight`, clipped to [0, 1], and its complement to `weights`."""
    weights[0] = lesser(greater(first_weight, 0.0), 1.0)
    weights[1] = 1 - weights[0]
