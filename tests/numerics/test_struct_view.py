"""Python and compiled code access a field at the index that its `Field` specifies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.numerics import kernel
from expert_env.numerics.struct_view import Field, StructView, allocate_aligned, make_view_factory

FIELDS = (
    Field("totals", "float64", None, 1, 0),
    Field("rate", "float64", (), 2, 0),
    Field("count", "int64", (), 2, 1),
    Field("is_set", "bool", (), 2, 2),
    Field("matrix", "float64", (2, 3), 2, 3),
)
make_view = make_view_factory(FIELDS)


def write_fields(buffer, n_experts):
    view = make_view(buffer, n_experts)
    view.totals[:] = 1.5
    view.rate = 2.5
    view.count = 3
    view.is_set = True
    view.matrix[1, 0] = 4.5


@pytest.mark.parametrize("write", [write_fields, kernel(write_fields)], ids=["python", "compiled"])
@pytest.mark.parametrize(("n_experts", "row_length"), [(1, 8), (8, 8), (9, 16)])
def test_fields_are_written_at_their_indices(write, n_experts, row_length):
    start = 2 * row_length
    expected = np.zeros(start + 9)
    expected[row_length : row_length + n_experts] = 1.5
    expected[start] = 2.5
    expected.view(np.int64)[start + 1] = 3
    expected.view(np.bool_)[8 * (start + 2)] = True
    expected[start + 6] = 4.5
    buffer = np.zeros_like(expected)
    write(buffer, n_experts)
    assert buffer.tobytes() == expected.tobytes()


def test_view_of_a_matrix_has_a_value_for_each_row():
    buffer = allocate_aligned(2, 25)
    view = StructView(FIELDS, buffer, 3)
    view.rate = [0.5, 0.25]
    assert buffer[:, 16].tolist() == [0.5, 0.25]
    assert view.matrix.shape == (2, 2, 3)


def test_invalid_assignments_name_the_field():
    view = StructView(FIELDS, np.zeros(25), 3)
    with pytest.raises(ValueError, match=r"int64 field count cannot hold 0\.5"):
        view.count = 0.5
    with pytest.raises(AttributeError, match="unknown field 'rates'; did you mean 'rate'"):
        view.rates = 0.5


@given(n_rows=st.integers(1, 4), length=st.integers(1, 100))
def test_allocated_rows_are_aligned_to_cache_lines(n_rows, length):
    matrix = allocate_aligned(n_rows, length)
    assert length <= matrix.shape[1] < length + 8
    assert [row.ctypes.data % 64 for row in matrix] == [0] * n_rows
