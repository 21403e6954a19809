"""`Setting`."""

import numpy as np
import pytest

from expert_env import Setting


@pytest.mark.parametrize("arguments", [(0,), (2.5,), (2, 0), (2, 5, (1, 0)), (2, 5, (0, np.inf)), (2, 5, 1)])
def test_invalid_setting_raises(arguments):
    with pytest.raises(ValueError, match="must be"):
        Setting(*arguments)
