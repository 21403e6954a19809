"""Renderers of plain arrays and data frames: text tables, plots, HTML and LaTeX."""
