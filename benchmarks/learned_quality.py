"""Compare the regret of `Learned` and AdaHedge on families of losses that `Learned` was not trained on.

    EXPERT_ENV_DATA=directory python benchmarks/learned_quality.py

The directory contains the real data sets that the tests use. Without it, only the synthetic families are run.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from expert_env import benchmark, grid, suite
from expert_env.reporting.formatting import format_number


def load_real_families(directory):
    """Yield (name, error matrices). A matrix has a row for each time and a column for each forecaster."""
    forecasts = pd.read_csv(directory / "opera_experts.csv").select_dtypes("number")
    outcomes = pd.read_csv(directory / "opera_targets.csv").iloc[:, -1:]
    yield "French load", [forecasts.to_numpy() - outcomes.to_numpy()]

    price_files = {"German": "german_power_prices.csv", "Nordic": "nordic_power_prices.csv.gz"}
    for market, filename in price_files.items():
        forecasts = pd.read_csv(directory / filename, index_col=0)
        outcomes = forecasts.pop("Real price")
        errors = forecasts.sub(outcomes, axis=0).filter(regex="^(?!.*Ensemble)").to_numpy()
        months = [errors[start : start + 720, [0, -1]] for start in range(0, 17000, 720)]
        yield f"{market} prices, every hour", [errors]
        yield f"{market} prices, one hour of the day", [errors[hour::24] for hour in range(24)]
        yield f"{market} prices, two models for a month", months

    m3 = pd.read_csv(directory / "m3_cross_validation.csv.gz")
    forecasts = m3.groupby(["unique_id", "cutoff"]).head(1).set_index(["unique_id", "ds", "cutoff"])
    outcomes = forecasts.pop("y")
    errors = forecasts.sub(outcomes, axis=0)
    yield "M3, a month ahead", [series_errors.to_numpy() for _, series_errors in errors.groupby(level=0)]


def print_comparison(name, scenarios, seeds):
    summary = benchmark({"learned": "learned", "adahedge": "adahedge"}, scenarios, seeds=seeds).summary()
    learned, adahedge = summary.groupby("agent", sort=False)["mean"].mean()
    cells = [name, format_number(learned), format_number(adahedge), f"{learned / adahedge:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    warnings.simplefilter("ignore")
    print("| Family | Learned | AdaHedge | Ratio |\n|---|--:|--:|--:|")
    scenarios = suite("standard") | suite("papers")
    scenarios |= grid("HedgeGreedy-v0", n_experts=[10, 100])
    scenarios |= grid("HedgeStochastic-v0", horizon=[100, 10_000])
    for name, scenario in scenarios.items():
        print_comparison(name, {name: scenario}, seeds=200)
    if "EXPERT_ENV_DATA" not in os.environ:
        return
    for name, error_matrices in load_real_families(Path(os.environ["EXPERT_ENV_DATA"])):
        for loss_name, power in (("square", 2), ("absolute", 1)):
            loss_matrices = [np.abs(errors) ** power for errors in error_matrices]
            scenarios = {str(index): losses / losses.max() for index, losses in enumerate(loss_matrices)}
            print_comparison(f"{name}, {loss_name} loss", scenarios, seeds=1)


if __name__ == "__main__":
    main()
