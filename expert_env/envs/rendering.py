"""Render a game in progress: the last weights, and the regret so far."""

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Setting
from expert_env.validation import make_unknown_name_error

RENDER_MODES = ["ansi", "rgb_array"]
METADATA: dict[str, object] = {"render_modes": RENDER_MODES, "render_fps": 30}
_MAX_TEXT_ROWS = 10
_MAX_BARS = 40
_TEXT_BAR_WIDTH = 30

type Frame = str | NDArray[np.uint8]


class Renderer:
    """Records one game's regrets and last weights, and renders them."""

    def __init__(self, mode: str, setting: Setting) -> None:
        if mode not in RENDER_MODES:
            raise make_unknown_name_error("render_mode", mode, RENDER_MODES)
        self.mode = mode
        self.n_experts = setting.n_experts
        self.horizon = setting.horizon
        self.reset()

    def reset(self) -> None:
        self.weights = np.full(self.n_experts, 1 / self.n_experts)
        self.regrets = [0.0]

    def record_round(self, loss: FloatArray, weights: FloatArray, regret: float) -> None:
        self.weights = weights.copy()
        self.regrets.append(regret)

    def render(self) -> Frame:
        title = f"round {len(self.regrets) - 1} of {self.horizon}, regret {self.regrets[-1]:.3f}"
        return self._render_text(title) if self.mode == "ansi" else self._render_image(title)

    def _render_text(self, title: str) -> str:
        top_experts = np.sort(np.argsort(-self.weights, kind="stable")[:_MAX_TEXT_ROWS])
        index_width = len(str(top_experts[-1]))
        lines = [title]
        for expert, weight in zip(top_experts, self.weights[top_experts], strict=True):
            bar = "#" * round(_TEXT_BAR_WIDTH * weight)
            lines.append(f"expert {expert:>{index_width}}  {weight:.3f}  {bar}".rstrip())
        if self.n_experts > _MAX_TEXT_ROWS:
            other_weight = np.delete(self.weights, top_experts).sum()
            lines.append(f"{self.n_experts - _MAX_TEXT_ROWS} others  {other_weight:.3f}")
        return "\n".join(lines) + "\n"

    def _render_image(self, title: str) -> NDArray[np.uint8]:
        figure = Figure(figsize=(6.4, 3.2), dpi=100)
        figure.subplots_adjust(left=0.11, right=0.96, bottom=0.16, top=0.88, wspace=0.35)
        figure.suptitle(title)
        weight_axes, regret_axes = figure.subplots(1, 2)
        if self.n_experts <= _MAX_BARS:
            weight_axes.bar(range(self.n_experts), self.weights)
            weight_axes.set_ylim(0, 1)
        else:
            weight_axes.vlines(range(self.n_experts), 0, self.weights)
        weight_axes.set(xlabel="expert", ylabel="weight")
        weight_axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        regret_axes.plot(self.regrets)
        regret_axes.set(xlabel="round", ylabel="regret", xlim=(0, self.horizon))
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()
