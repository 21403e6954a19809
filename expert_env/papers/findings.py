"""The results of a reproduction: figures, final regrets, and claims with their verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.reporting.run_plots import plot_experiment


class Claim(NamedTuple):
    """A row of claims.csv."""

    source: str
    claim: str
    held: str
    evidence: str


@dataclass
class Findings:
    figures: dict[str, Figure] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    final_regrets: dict[str, dict[str, float]] = field(default_factory=dict)
    """By scenario, and then by agent."""

    def add_claim(self, source: str, text: str, holds: ArrayLike, evidence: str) -> None:
        """`holds` is one boolean, or one for each seed, in which case the majority decides."""
        verdicts = np.asarray(holds)
        if verdicts.ndim:
            evidence = f"in {verdicts.sum()} of {len(verdicts)} seeds; {evidence}"
        self.claims.append(Claim(source, text, "yes" if verdicts.mean() > 0.5 else "no", evidence))

    def add_regret_figure(self, name: str, title: str, curves: Mapping[str, FloatArray]) -> None:
        """Plot each agent's regret on the first seed, because the texts plot a single run."""
        self.figures[name] = plot_experiment(title, {agent: regrets[0] for agent, regrets in curves.items()})

    def build_regret_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.final_regrets).T.round(6).rename_axis("scenario").reset_index()

    def build_claim_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.claims)
