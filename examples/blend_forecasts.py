"""Combine three forecasts of a synthetic electricity load, first in one batch and then incrementally."""

import numpy as np
import pandas as pd

import expert_env

rng = np.random.default_rng(0)
timestamps = pd.date_range("2025-01-01", periods=24 * 120, freq="h", name="time")
t = np.arange(len(timestamps))
daily_cycle = 8_000 * np.sin(2 * np.pi * t / 24)
load = pd.Series(50_000 + daily_cycle + rng.normal(0, 500, len(t)), timestamps, name="load")
forecasts = pd.DataFrame(
    {
        "biased": load + rng.normal(600, 900, len(t)),
        "drifting": load + rng.normal(-t / 2, 700),
        "late_start": load + rng.normal(0, 600, len(t)),
    }
)
forecasts.loc[:"2025-02-14", "late_start"] = np.nan  # An expert with no forecast is a sleeping expert.

# With block="D", all 24 hours of a day are predicted before any of that day's outcomes is used.
blend = expert_env.combine(forecasts, load, block="D")
print(blend.summary().to_string(), end="\n\n")
print(blend.verdict(), end="\n\n")
print(blend.next_weights.round(3).to_string(), end="\n\n")
blend.save("results/blend", overwrite=True)
print("The plots are in results/blend/report.html")

# For incremental use, train a Combiner on all days but the last and save its state.
combiner = expert_env.Combiner(block="D")
combiner.update(forecasts[:-24], load[:-24])
combiner.save("results/blend/state")

# Then, each day: load the state, predict from the new forecasts, and pass the outcomes once they are known.
combiner = expert_env.Combiner.load("results/blend/state")
predictions = combiner.update(forecasts[-24:])
combiner.update(load[-24:].to_frame(), "load")
print("The incremental predictions equal the batch predictions:", predictions.equals(blend.predictions[-24:]))
