"""Compilation, and arithmetic for compiled code. No other package imports Numba.

The public functions, which a compiled `step` or `respond` may call, are `exp`, `smallest`, `largest`, `dot`,
`divide`, `accumulate`, `lesser`, `greater` and `uniform`.
"""

from expert_env.numerics.intrinsics import accumulate, get_row, greater, lesser, make_polynomial
from expert_env.numerics.jit import inline_kernel, kernel
from expert_env.numerics.random_streams import uniform
from expert_env.numerics.struct_view import allocate_aligned
from expert_env.numerics.vector_math import (
    EPSILON,
    assign,
    divide,
    dot,
    exp,
    fast_exp,
    fast_expm1,
    find_extremes,
    largest,
    shift_gaps,
    smallest,
    update_gaps,
)

__all__ = [
    "EPSILON",
    "accumulate",
    "allocate_aligned",
    "assign",
    "divide",
    "dot",
    "exp",
    "fast_exp",
    "fast_expm1",
    "find_extremes",
    "get_row",
    "greater",
    "inline_kernel",
    "kernel",
    "largest",
    "lesser",
    "make_polynomial",
    "shift_gaps",
    "smallest",
    "uniform",
    "update_gaps",
]
