"""Plots and text formats for blended forecasts."""
