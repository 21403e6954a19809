"""Amounts, shares and dates as a reader who is no analyst would write them."""

import datetime
import math


def amount(value: float, like: float | None = None) -> str:
    """`value` to about four significant digits, or to as many decimals as `like` would get."""
    if not math.isfinite(value):
        return "–"
    size = abs(like if like and math.isfinite(like) else value)
    if abs(value) >= 1e13 or 0 < size < 1e-5:
        return f"{value:.3e}"
    decimals = max(3 - math.floor(math.log10(size)), 0) if size else 0
    return f"{value:z,.{decimals}f}"


def percent(share: float, decimals: int | None = None) -> str:
    if not math.isfinite(share):
        return "–"
    if decimals is None:
        decimals = 0 if abs(share) >= 0.1 else 1 if abs(share) >= 0.001 else 3
    return f"{100 * share:z,.{decimals}f}%"


def spelled_key(key: object, with_clock: bool = False) -> str:
    """A time, or a series' name in one or more parts. Without `with_clock`, midnight is left off."""
    if isinstance(key, tuple):
        return ", ".join(spelled_key(part, with_clock) for part in key)
    if isinstance(key, datetime.datetime):
        clock = f" {key:%H:%M:%S}".removesuffix(":00")
        return f"{key:%Y-%m-%d}{clock * (with_clock or clock != ' 00:00')}"
    return str(key)
