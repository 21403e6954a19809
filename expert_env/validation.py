"""Validation of user arguments. Each error names the parameter and the value."""

import difflib
import math
import numbers
from collections.abc import Iterable

import numpy as np

from expert_env.array_types import FloatArray, RealArray

# A sum over 1e8 rounds of losses of this magnitude does not overflow.
MAX_LOSS = 1e300

_FLOAT64 = np.dtype(np.float64)


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    if type(value) is int and value >= minimum:  # A check against an abstract class takes 10 times as long.
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


def validate_number(name: str, value: object, low: float = -MAX_LOSS, high: float = MAX_LOSS) -> float:
    """Return `value` as a float in [low, high]. Infinity is valid only if it is one of the limits."""
    if (
        isinstance(value, float | numbers.Real)
        and not isinstance(value, bool)
        and low <= float(value) <= high
    ):
        return float(value)
    if high < MAX_LOSS:
        expected = f"a number from {low:g} to {high:g}"
    else:
        expected = "a number" if high == math.inf else "a finite number"
        if low > -MAX_LOSS:
            expected += f" >= {low:g}"
    raise ValueError(f"{name} must be {expected}, got {value!r}")


def validate_greater_than(name: str, value: object, low: float) -> float:
    number = validate_number(name, value)
    if number <= low:
        raise ValueError(f"{name} must be greater than {low:g}, got {value!r}")
    return number


def to_real_array(name: str, values: object) -> RealArray:
    """Convert `values` to an array of real numbers, without copying if it is one. Masked entries are NaN."""
    try:
        array = np.asarray(values.filled(np.nan) if isinstance(values, np.ma.MaskedArray) else values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must contain real numbers in rows of equal length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must contain real numbers, got dtype {array.dtype.name}")
    return array


def to_float_array(name: str, values: object, shape: tuple[int, ...]) -> FloatArray:
    """Convert `values` to a C-contiguous float64 array, which must have this `shape`."""
    is_float64 = type(values) is np.ndarray and values.dtype is _FLOAT64
    array: RealArray = values if is_float64 else to_real_array(name, values)  # type: ignore[assignment]
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, one entry for each expert, got {array.shape}")
    return np.ascontiguousarray(array, _FLOAT64)


def normalize_distribution(name: str, values: object) -> FloatArray:
    """Scale a vector of positive numbers so that it sums to 1."""
    array = to_real_array(name, values).astype(np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must list one positive number for each expert, got shape {array.shape}")
    is_valid = np.isfinite(array) & (array > 0)
    if not is_valid.all():
        expert = is_valid.argmin()
        raise ValueError(f"{name} must be positive and finite, but expert {expert} has {array[expert]}")
    array /= array.max()
    if array.min() < 1e-200:
        raise ValueError(f"{name} gives expert {array.argmin()} less than 1e-200 of its largest entry")
    return array / array.sum()


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> ValueError:
    """Build the error for a `name` that is not in `valid_names`, suggesting the closest match."""
    by_lower_case = {option.lower(): option for option in valid_names}
    matches = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if matches:
        return ValueError(f"unknown {category} {name!r}; did you mean {by_lower_case[matches[0]]!r}?")
    options = ", ".join(by_lower_case.values()) or "none"
    return ValueError(f"unknown {category} {name!r}; choose from {options}")
