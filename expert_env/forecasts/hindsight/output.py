"""A blend as tables to read, and as files."""

from pathlib import Path

import numpy as np
import pandas as pd

from expert_env.files.writing import write_csv
from expert_env.forecasts.hindsight.blend import Blend
from expert_env.forecasts.reporting.wording import amount, percent, spelled_key
from expert_env.reporting.formatting import format_count

PREDICTIONS, WEIGHTS, SERIES, REPORT = OUTPUTS = "predictions.csv", "weights.csv", "series.csv", "report.html"
MOST_SERIES_SHOWN = 20
EXPERTS_CAPTION = "The experts, each on the rows in which it was awake"
TITLES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "MAPE (%)",
    "crps": "CRPS",
    "pinball": "pinball loss",
    "brier": "Brier score",
}


def headline(blend: Blend) -> str:
    counts = [format_count(len(blend.index), "row"), f"{blend.n_scored:,} of them scored"]
    counts += [] if blend.series is None else [f"{len(blend.series):,} series"]
    counts += [format_count(len(blend.levels), "quantile")] * bool(blend.levels)
    return f"{blend.config.describe('agent')} on {', '.join(counts)}; {blend.config.loss.name} loss."


def summary_table(blend: Blend, switches: int) -> tuple[pd.DataFrame, str]:
    """`summary` as text, and a caption."""
    is_quick = blend.yardsticks.mixes_are_quick or bool(blend.levels)
    table = blend.summary(switches, mixes=is_quick)
    caption = (
        f"The blend against hindsight (percentages are of its {'RMSE' if 'rmse' in table else 'mean loss'})"
    )
    caption = (
        "The pinball loss, and how often outcomes were inside each interval" if blend.levels else caption
    )
    caption += "; for so large a table, only summary() in Python finds the best mixes" * (not is_quick)
    return readable(table.drop(columns=["verdict"] * bool(blend.levels)), "forecast"), caption


def title(column: str) -> str:
    kind, _, width = column.partition("_")
    return f"inside {width}%" if kind == "coverage" else TITLES.get(column, column.replace("_", " "))


def readable(table: pd.DataFrame, first: str) -> pd.DataFrame:
    """The table as text, with its index as the column `first`."""

    def spelled(column: str, cells: pd.Series) -> list[str]:
        if cells.dtype.kind != "f":
            return [
                f"{cell:,}" if isinstance(cell, int) else "–" if pd.isna(cell) else str(cell)
                for cell in cells.tolist()
            ]
        if "weight" in column or column.startswith(("coverage", "accuracy")):
            return [percent(cell, 1) for cell in cells]
        like = table["mae"].min() if column == "bias" else None
        return [amount(cell, like) for cell in cells]

    columns = {title(name): spelled(name, table[name]) for name in table}
    return pd.DataFrame({first: [spelled_key(label) for label in table.index]} | columns)


def series_table(blend: Blend) -> tuple[pd.DataFrame, str]:
    """The first series' mean losses as text, and a caption."""
    table = blend.series_summary()
    caption = "The mean loss in each series"
    if len(table) > MOST_SERIES_SHOWN:
        caption += f" (the first {MOST_SERIES_SHOWN}; {SERIES} has all {len(table):,})"
    table = table.iloc[:MOST_SERIES_SHOWN]
    return readable(table, "series"), caption


def write_tables(blend: Blend, folder: Path) -> None:
    keys = blend.keys
    if not blend._past.roles["time"]:
        index = blend.index.rename("row") if blend.index.names == [None] else blend.index
        keys = pd.concat(
            [index.to_frame(index=False), keys.drop(columns=index.names, errors="ignore")], axis=1
        )
    rows, loss = blend._rows, blend.config.loss
    played, predictions = rows.weights, pd.DataFrame({"outcome": rows.outcomes})
    if loss.quantiles:  # A row for each quantile, as forecast hubs take them.
        name = blend._stack.index.names[-1] if blend._stack else None
        each = np.repeat(np.arange(len(rows)), loss.n_levels)
        keys, predictions = (table.iloc[each].reset_index(drop=True) for table in (keys, predictions))
        keys = keys.assign(**{name or "quantile": np.tile(loss.quantiles, len(rows))})
    if loss.n_classes:
        played, predictions = (
            played[:, 0],
            pd.DataFrame(rows.predictions).add_prefix("class_").join(predictions),
        )
    else:
        predictions.insert(0, "prediction", rows.predictions.ravel())
    weights = pd.DataFrame(played.reshape(len(keys), -1), columns=blend.experts, copy=False)
    for name, table in [(PREDICTIONS, predictions), (WEIGHTS, weights)]:
        write_csv(pd.concat([keys, table], axis=1), folder / name, index=False)
    if blend.series is not None and blend.n_scored:
        write_csv(blend.series_summary(), folder / SERIES)
