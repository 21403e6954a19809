"""The report: first what is forecast now, then how good the blend has been, and last how it was made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from expert_env.forecasts.config import CALENDAR
from expert_env.forecasts.hindsight import output, views
from expert_env.forecasts.hindsight.blend import Blend
from expert_env.forecasts.hindsight.comparison import (
    BEST,
    BLEND,
    MEAN,
    MEDIAN,
    SIGNIFICANT,
    in_units,
    intervals,
    main_measure,
)
from expert_env.forecasts.hindsight.output import readable, title
from expert_env.forecasts.reporting import charts
from expert_env.forecasts.reporting.wording import amount, percent, spelled_key
from expert_env.forecasts.scoring import BRIER, LOG
from expert_env.reporting.formatting import format_count
from expert_env.reporting.html import Page, describe_versions

MOST_ROWS, FEWEST_TIMES_FOR_RECENT = 10, 10
_LEADS = {MEAN: "over the mean", MEDIAN: "over the median", BEST: "over the best model"}
_MEANINGS = {
    "rmse": "RMSE is the typical error, in which large misses count for more.",
    "mae": "MAE is the average miss, in either direction.",
    "bias": "Bias is the average of forecast minus actual.",
    "mape": "MAPE is the average miss as a percentage of the actual.",
    "pinball": "The pinball loss is a quantile's average miss, weighted by the side on which it misses.",
    "crps": "CRPS scores the whole range, and is taken as twice the pinball loss.",
    "log_loss": "The log loss is small when what happened had been given a high probability.",
    "brier": "The Brier score is the mean squared error of the probabilities.",
    "accuracy": "Accuracy is how often the likeliest outcome happened.",
}


def write_report(
    blend: Blend, folder: Path, switches: int, notes: Sequence[str] = (), command: str = ""
) -> None:
    page = Page(f"Forecast of {blend.outcome_name}" if blend.outcome_name else "Blended forecast")
    _opening(page, blend)
    if blend.n_scored:
        _accuracy(page, blend)
        if doubts := blend._doubts(MOST_ROWS):
            page.add_section(
                "Values to check", "These may be mistakes in the data. The figures above include them."
            )
            page.add_list(doubts)
        if blend.series is not None and len(blend.series) > 1:
            _each_series(page, blend)
        _models(page, blend)
    _method(page, blend, switches)
    with page.add_details("How the data were read, and with what"):
        page.add_list([*notes, describe_versions()])
        if command:
            page.add_code(command)
    page.save(folder / output.REPORT)


def _chart(page: Page, draw: Any, n_panels: int = 1, height: float = 2.6) -> None:
    page.add_figure(*(charts.chart(draw, n_panels, height, width) for width in (charts.WIDE, charts.NARROW)))


def _opening(page: Page, blend: Blend) -> None:
    largest = views.largest_series(blend)
    several = f" for {len(largest):,} series" * (len(largest) > 1)
    models, span = format_count(len(blend.experts), "model"), blend._past.span(slice(None))
    text = f"This is a blend of {models}{several}, covering {span}."
    is_issued = blend._past.weights.sum(axis=1) > 0
    lines = [rows[is_issued[rows]] for rows in (blend._past.timeline(each) for each in largest[:MOST_ROWS])]
    latest = [rows[-1] for rows in lines if len(rows)]
    table, upcoming = _latest(blend, latest), []
    if latest and not several:
        found = table.iloc[0]
        text += f" The latest forecast, for {found['for']}, is {found['forecast']}"
        text += "".join(f" ({name}: {found[name]})" for name in found.index if name.endswith("range"))
        text += "." if found["actual"] == "–" else f"; the actual was {found['actual']}."
        last_known = blend._past.clock[blend._past.is_scored].max(initial=-np.inf)
        upcoming = list(lines[0][blend._past.clock[lines[0]] > last_known][-views.MOST_TIMES :])
    page.add_paragraph(text + " No forecast has its outcome yet." * (not blend.n_scored))
    if several and latest:
        is_one_time = table["for"].nunique() == 1
        whose = f" of the {MOST_ROWS} largest series" * (len(largest) > MOST_ROWS)
        page.add_paragraph(f"The latest forecasts{whose}" + f", for {table['for'][0]}" * is_one_time + ":")
        page.add_table(table.loc[:, (table != "–").any()].drop(columns=["for"] * is_one_time))
    height = 1.9 if several else 3.0
    _chart(page, lambda panels: views.draw_opening(panels, blend), views.n_opening(blend), height)
    if len(upcoming) > 1:
        with page.add_details(f"The {len(upcoming)} forecasts that await their outcome"):
            page.add_table(_latest(blend, upcoming).drop(columns="actual"))


def _latest(blend: Blend, rows: list[int]) -> pd.DataFrame:
    """These rows' forecasts as text. A series has the same decimals throughout."""
    sheet, loss, found, sizes = blend._rows, blend.config.loss, [], blend._past.sizes
    for row in rows:
        prediction, outcome = sheet.predictions[row], sheet.outcomes[row]
        cells = (
            {}
            if blend.series is None or len(blend.series) == 1
            else {"series": spelled_key(blend.series[sheet.series[row]])}
        )
        cells["for"], actual = blend._past.when(row), "–" if np.isnan(outcome) else f"class {outcome:g}"
        if loss.n_classes:
            cells["forecast"] = f"class {prediction.argmax()} ({percent(prediction.max())} likely)"
        elif loss.kind in (LOG, BRIER):
            cells["forecast"], actual = (
                f"a chance of {percent(prediction)}",
                {0: "no", 1: "yes"}.get(outcome, "–"),
            )
        else:
            centre = prediction[views.middle_level(blend)] if blend.levels else prediction
            like = sizes[blend._past.series[row]]
            cells["forecast"], actual = amount(centre, like), amount(outcome, like)
            if blend.levels and (level := blend.levels[views.middle_level(blend)]) != 0.5:
                cells["forecast"] += f" (quantile {level:g})"
            if ranges := intervals(blend.levels):
                width = min(ranges, key=lambda each: abs(each - 80))
                cells[f"{width:g}% range"] = " to ".join(
                    amount(prediction[end], like) for end in ranges[width]
                )
        found.append(cells | {"actual": actual})
    return pd.DataFrame(found)


def _accuracy(page: Page, blend: Blend) -> None:
    contest, best = blend._contest, blend.yardsticks.best_expert.expert
    names = {
        MEAN: "the mean of the models",
        MEDIAN: "the median of the models",
        BEST: f"the best model, {best}",
    }
    periods = {"Accuracy overall": False} | (
        {"Accuracy recently": True} if contest.steps[-1] + 1 >= FEWEST_TIMES_FOR_RECENT else {}
    )
    for heading, recent in periods.items():
        table = blend.comparison(recent)
        rows = np.arange(len(blend.index))[blend._scored][contest.first_recent if recent else 0 :]
        own = _own_accuracy(blend, table.loc[BLEND])
        text = f"Over the {format_count(len(rows), 'forecast')} for {blend._past.span(rows)}, {own}"
        text += " That includes the values to check, listed below." * (not recent and len(blend.suspects) > 0)
        page.add_section(heading, text)
        page.add_list(_against(name, table.loc[rival], table.columns[0]) for rival, name in names.items())
        table = table.drop(columns=["gain", "p_value"]).set_axis(["blend", "mean", "median", "best model"])
        page.add_table(readable(table, ""))
        if not recent:
            meanings = [_MEANINGS[name] for name in table if name in _MEANINGS]
            page.add_paragraph(
                " ".join([*meanings, "The best model was picked in hindsight, which the blend did not have."])
            )
        if not recent and contest.steps[-1] > 0:
            _chart(page, lambda panels: views.draw_lead(panels[0], blend, _LEADS))


def _own_accuracy(blend: Blend, own: pd.Series) -> str:
    main = own.index[0]
    if "bias" in own:
        side = "too high" if own["bias"] > 0 else "too low"
        text = f"the blend missed by {amount(own['mae'])} on average (RMSE {amount(own['rmse'])}), and "
        return text + f"on balance it was {amount(abs(own['bias']), own['mae'])} {side}."
    text = f"the blend's {title(main)} was {amount(own[main])}."
    covered = [
        f"its {name.partition('_')[2]}% range in {percent(own[name], 0)}"
        for name in own.index
        if "coverage" in name
    ]
    return (
        text + f" The actual fell inside {covered[0]} of cases{''.join(f', {each}' for each in covered[1:])}."
        if covered
        else text
    )


def _against(name: str, rival: pd.Series, measure: str) -> str:
    gain, chance = rival["gain"], rival["p_value"]
    if gain == 0:
        return f"The blend was level with {name}."
    size = f"{percent(abs(gain))} " if np.isfinite(gain) else ""
    text = f"The blend did {'better' if gain > 0 else 'worse'} than {name}: "
    text += f"its {title(measure).removesuffix(' (%)')} was {size}{'lower' if gain > 0 else 'higher'}. "
    if np.isnan(chance):
        return text + "The period is too short to tell whether that is chance."
    return text + ("That is more than chance." if chance < SIGNIFICANT else "That could be chance.")


def _each_series(page: Page, blend: Blend) -> None:
    loss, each = blend.config.loss, blend.series_summary().query("rows > 0")
    measure = title(main_measure(loss))
    table = in_units(loss, each[["blend", "uniform_mean", "best_expert"]]).set_axis(
        ["blend", "mean", "best model"], axis=1
    )
    gains = ((table["mean"] - table["blend"]) / table["mean"].abs()).fillna(0).clip(-1e6, 1e6)
    wins = [
        int((table["blend"] < table[name] - 1e-9 * table[name].abs()).sum())
        for name in ("mean", "best model")
    ]
    text = (
        f"Of {len(table):,} series, the blend beat the mean of the models in {wins[0]:,}, and the series' "
        f"own best model in {wins[1]:,}. In the middle series its {measure} was "
        f"{percent(abs(gains.median()))} {'lower' if gains.median() >= 0 else 'higher'} than the mean's. "
        "Large series count for most in the figures above; here each counts once. "
        f"{output.SERIES} has them all."
    )
    page.add_section("Series by series", text)
    order = np.argsort(gains.to_numpy(), kind="stable")
    shown = readable(
        table.iloc[order if len(order) <= 2 * MOST_ROWS else [*order[:5], *order[-5:]]], "series"
    )
    if len(order) > 2 * MOST_ROWS:
        heading = f"{measure} saved, against the mean of the models"
        _chart(page, lambda panels: charts.draw_gains(panels[0], gains.to_numpy(), heading))
        page.add_paragraph(
            f"The {measure} of the five series in which the blend did worst, and of the five best:"
        )
        order = np.append(order[:5], order[-5:])
    else:
        page.add_paragraph(f"The {measure} of each, from where the blend did worst to where it did best:")
    page.add_table(shown.assign(saved=[percent(gain, 1) for gain in gains.iloc[order]]))


def _models(page: Page, blend: Blend) -> None:
    loss, experts = blend.config.loss, blend.expert_table()
    heaviest = experts.sort_values("mean_weight", ascending=False, kind="stable").iloc[: 2 * MOST_ROWS]
    table = pd.DataFrame({main_measure(loss): in_units(loss, heaviest["mean_loss"])})
    table = table.assign(mean_weight=heaviest["mean_weight"], weight_now=heaviest["next_weight"])
    text = "A model's weight is its share of the blend."
    if (experts["rows"] < blend.n_scored).any():
        table["forecasts"] = heaviest["rows"]
        text += " Some models gave no forecast at times, and each is scored here on those that it gave."
    text += f" These are the {len(table)} heaviest of {len(experts):,}." * (len(table) < len(experts))
    page.add_section("The models", text)
    page.add_table(readable(table, "model"))
    _chart(page, lambda panels: views.draw_weights(panels, blend), 1 + bool(blend.levels))


def _method(page: Page, blend: Blend, switches: int) -> None:
    config = blend.config
    text = (
        "Each forecast is a weighted mean of the models' forecasts, with weights learned only from outcomes "
        "that were known when it was made."
    )
    text += f" The rule is {config.describe('agent')}, under the {config.loss.name} loss"
    text += "." if config.gradient else ", without the gradient trick."
    if config.block != 1:
        block = (
            f"calendar {CALENDAR[config.block]}"
            if isinstance(config.block, str)
            else f"block of {config.block:,}"
        )
        text += f" One {block} is forecast at a time."
    text += f" Outcomes arrive after a delay of {config.delay:,}." * (config.delay > 0)
    text += " Each series has its own weights." * (blend.series is not None)
    page.add_section("Method", text)
    if not blend.n_scored:
        return
    text = (
        "A difference is called more than chance if a t-test on its totals over up to 16 stretches of time "
        f"gives p < {SIGNIFICANT}. Where the best model leads, p is multiplied by the number of models."
    )
    if np.isnan(blend._rows.forecasts[blend._scored]).any():
        text += " Where the best model gave no forecast, the mean of the others stands in."
    table, caption = output.summary_table(blend, switches)
    page.add_paragraph(text)
    if not blend.levels:
        with page.add_details(caption):
            page.add_table(table)
