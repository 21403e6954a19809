"""The scaled complementary error function exp(x²) erfc(x), in a form that the compiler can vectorize."""

import math

import numpy as np
from numpy.polynomial import chebyshev

from expert_env.numerics import inline_kernel, make_polynomial

# With t = (x − _CENTER) / (x + _CENTER), (1 + 2x) erfcx(x) is nearly constant on −1 ≤ t ≤ 1.
_CENTER = 3.75


def _compute_scaled_erfcx(t: float) -> float:
    """Return (1 + 2x) erfcx(x) at the x that corresponds to `t`."""
    x = _CENTER * (1 + t) / (1 - t)
    if x < 2:
        return (1 + 2 * x) * math.exp(x * x) * math.erfc(x)
    fraction = x  # Laplace's continued fraction
    for n in range(80, 0, -1):
        fraction = x + n / 2 / fraction
    return (1 + 2 * x) / (math.sqrt(math.pi) * fraction)


_CHEBYSHEV_COEFFICIENTS = chebyshev.chebinterpolate(np.vectorize(_compute_scaled_erfcx), 21)
_SCALED_ERFCX = make_polynomial(chebyshev.cheb2poly(_CHEBYSHEV_COEFFICIENTS))


@inline_kernel
def erfcx(x: float) -> float:
    """Return exp(x²) erfc(x) for x ≥ 0, with a relative error below 1e-13."""
    reciprocal = 1 / ((x + _CENTER) * (1 + 2 * x))
    t = (x - _CENTER) * (1 + 2 * x) * reciprocal
    return _SCALED_ERFCX(t) * (x + _CENTER) * reciprocal
