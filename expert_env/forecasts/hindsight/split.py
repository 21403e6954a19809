"""A table of forecasts as two games: early rows to train on, and later rows to be judged on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from expert_env.forecasts.hindsight.yardsticks import stand_in
from expert_env.forecasts.inputs.batch import Batch, whole_table
from expert_env.forecasts.inputs.faults import first_fault
from expert_env.forecasts.inputs.timing import known_at_issue
from expert_env.forecasts.scoring import make_loss
from expert_env.validation import validate_number


@dataclass(frozen=True, eq=False)
class ForecastGame:
    """Two frames of losses, for `play`, `benchmark` and HedgeReplay-v0."""

    train: pd.DataFrame
    """From 0 to 1."""
    test: pd.DataFrame
    """On the same scale, so they may exceed 1."""
    scale: float
    """A regret in these games, times this, is in the units of the loss."""
    n_capped: int
    """How many later losses exceed 1. A range of (0, 1) would cap them, so `test` is not limited to one."""


def forecast_game(
    forecasts: Any,
    outcomes: Any = None,
    *,
    loss: Any = "square",
    level: float | None = None,
    awake: Any = None,
    split: float = 0.7,
    **keywords: Any,
) -> ForecastGame:
    """The experts' losses on the rows that have an outcome, with the first `split` of them to train on.

    Each row's smallest loss is subtracted, which changes no regret. The rest is divided by the largest
    that remains in the early rows, so nothing about the later rows reaches the training.
    A sleeper is scored as the mean of the awake, and rows that share a time are one round, with their mean
    losses. The other arguments, and the `keywords` that name columns, are those of `combine`.
    """
    scoring, batch = make_loss(loss, level), whole_table(forecasts, outcomes, awake, keywords)
    if batch.forecasts.ndim > 2:
        raise ValueError("a game needs one number from each expert in a row, not quantiles or classes")
    table = np.where(True if batch.awake is None else batch.awake > 0, batch.forecasts, np.nan).copy("C")
    if fault := first_fault(scoring, None, table, batch.outcomes.copy(), 0, len(table)):
        expert = "" if fault[1] is None else f", expert {(batch.names or range(len(table[0])))[fault[1]]!r}"
        raise ValueError(f"{batch.place(fault[0])}{expert}: {fault[2]}")
    scored = ~np.isnan(batch.outcomes) & ~np.isnan(table).all(axis=1)
    filled, _ = stand_in(table[scored], None if batch.awake is None else batch.awake[scored])
    losses = _rounds(
        batch, scored, pd.DataFrame(scoring.values(filled, batch.outcomes[scored]), columns=batch.names)
    )
    n_early = round(validate_number("split", split, 0, 1) * len(losses))
    if not 0 < n_early < len(losses):
        raise ValueError(f"a split of {split} leaves one side empty: {len(losses):,} row(s) have an outcome")
    losses = losses.sub(losses.min(axis=1), axis=0)
    scale = float(losses.iloc[:n_early].to_numpy().max())
    if not scale:
        raise ValueError(
            f"the experts have equal losses in all {n_early:,} early rows, so there is nothing to learn"
        )
    losses /= scale
    return ForecastGame(
        losses.iloc[:n_early], losses.iloc[n_early:], scale, int((losses > 1).to_numpy().sum())
    )


def _rounds(batch: Batch, scored: Any, losses: pd.DataFrame) -> pd.DataFrame:
    """The losses of the `scored` rows, with a row for each time, oldest first."""
    if not (batch.keys and (times := batch.keys.times)):
        if batch.keys and batch.keys.by:
            raise ValueError("several series make one game only if they have times; name them with time=")
        return losses.set_axis((pd.RangeIndex(len(batch)) if batch.index is None else batch.index)[scored])
    clock = times.clock[scored]
    steps, first, own = np.unique(clock, return_index=True, return_inverse=True)
    if batch.keys.issued is not None:
        known = known_at_issue(batch)
        known = batch.keys.issued if known is None else known
        for row in np.flatnonzero((own > 0) & (known[scored] < steps[own - 1]))[:1]:
            raise ValueError(
                f"{batch.place(np.flatnonzero(scored)[row])} was forecast before the outcome of the time "
                "before it, which a game would show at once; keep only the forecasts of one step ahead"
            )
    return losses.groupby(own).mean().set_axis(times.labels[scored][first])
