"""Named fields over a float64 buffer: `state.rate` for `buffer[34]`, in Python and in compiled code."""

import math
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing.templates import AttributeTemplate, Signature
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray, RealArray
from expert_env.numerics.intrinsics import Values, build_array_view, register_intrinsic
from expert_env.validation import make_unknown_name_error

_ITEM_SIZE = 8
_CACHE_LINE_SIZE = 64
_ITEMS_PER_LINE = _CACHE_LINE_SIZE // _ITEM_SIZE


class Field(NamedTuple):
    """A field of 8-byte elements, which starts at index `rows * pad_length(n_experts) + offset`."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None
    """None for a float64 vector with one element for each expert."""
    rows: int
    offset: int


def pad_length(length: int) -> int:
    """Round `length` up to a whole number of cache lines. Vectorised loops are faster on aligned rows."""
    return length + -length % _ITEMS_PER_LINE


def allocate_aligned(n_rows: int, length: int) -> FloatArray:
    """Return zeros of shape (n_rows, pad_length(length)), with each row aligned to a cache line."""
    padded_length = pad_length(length)
    size = n_rows * padded_length
    buffer = np.zeros(size + _ITEMS_PER_LINE - 1)
    address = buffer.__array_interface__["data"][0]
    start = -address % _CACHE_LINE_SIZE // _ITEM_SIZE
    return buffer[start : start + size].reshape(n_rows, padded_length)


class StructView:
    """Python access to the fields of a vector, or of every row of a matrix. Assignment writes in place."""

    _fields: tuple[Field, ...]
    _buffer: FloatArray
    _n_experts: int

    def __init__(self, fields: tuple[Field, ...], buffer: FloatArray, n_experts: int) -> None:
        vars(self).update(_fields=fields, _buffer=buffer, _n_experts=n_experts)  # Bypasses __setattr__.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` and `pickle` look up special methods before the attributes exist.
            raise AttributeError(name)
        return self._get_array(name)[()]

    def __setattr__(self, name: str, value: ArrayLike) -> None:
        array = self._get_array(name)
        array[...] = value
        if array.dtype.kind in "ib" and (array != value).any():
            raise ValueError(f"the {array.dtype} field {name} cannot hold {value!s}; declare it as a float")

    def __repr__(self) -> str:
        return ", ".join(f"{field.name}={getattr(self, field.name)}" for field in self._fields)

    def _get_field(self, name: str) -> Field:
        for field in self._fields:
            if field.name == name:
                return field
        names = [field.name for field in self._fields]
        raise AttributeError(str(make_unknown_name_error("field", name, names)))

    def _get_array(self, name: str) -> RealArray:
        field = self._get_field(name)
        start = field.rows * pad_length(self._n_experts) + field.offset
        if field.shape is None:
            return self._buffer[..., start : start + self._n_experts]
        typed_buffer = self._buffer.view(field.dtype)
        if field.shape == ():
            return typed_buffer[..., start * _ITEM_SIZE // typed_buffer.itemsize]  # A bool has one byte.
        elements = typed_buffer[..., start : start + math.prod(field.shape)]
        return elements.reshape(self._buffer.shape[:-1] + field.shape)


def make_view_factory(fields: tuple[Field, ...]) -> Callable[[FloatArray, int], StructView]:
    """Return `make_view(buffer, n_experts)`, which both Python and compiled code can call."""

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        buffer, n_experts = args
        view = context.make_helper(builder, signature.return_type)
        view.data = context.make_array(signature.args[0])(context, builder, buffer).data
        view.n_experts = n_experts
        return view._getvalue()  # noqa: SLF001

    @register_intrinsic(lambda buffer, n_experts: _ViewType(fields)(buffer, types.intp), generate_ir)
    def make_view(buffer: FloatArray, n_experts: int) -> StructView:
        return StructView(fields, buffer, n_experts)

    return make_view


class _ViewType(types.Type):
    """The Numba type of a `StructView`. Numba compares types by name, so the name covers the layout."""

    def __init__(self, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field for field in fields}
        super().__init__(f"Fields({', '.join(self.fields)}; {zlib.crc32(repr(fields).encode()):x})")

    def get_field_type(self, name: str) -> types.Type:
        field = self.fields[name]
        element_type = numba.from_dtype(np.dtype(field.dtype))
        if field.shape == ():
            return element_type
        return types.Array(element_type, 1 if field.shape is None else len(field.shape), "C")


@register_model(_ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: DataModelManager, view_type: _ViewType) -> None:
        members = [("data", types.CPointer(types.float64)), ("n_experts", types.intp)]
        super().__init__(manager, view_type, members)


@infer_getattr
class _ViewAttributes(AttributeTemplate):
    key = _ViewType

    def generic_resolve(self, view_type: _ViewType, name: str) -> types.Type | None:
        return view_type.get_field_type(name) if name in view_type.fields else None


def _build_field_pointer(
    context: BaseContext, builder: ir.IRBuilder, view_type: _ViewType, value: ir.Value, name: str
) -> ir.Value:
    field = view_type.fields[name]
    view = context.make_helper(builder, view_type, value)
    intp = view.n_experts.type
    padded_length = builder.and_(
        builder.add(view.n_experts, intp(_ITEMS_PER_LINE - 1)), intp(-_ITEMS_PER_LINE)
    )
    start = builder.add(builder.mul(padded_length, intp(field.rows)), intp(field.offset))
    element_type = context.get_data_type(numba.from_dtype(np.dtype(field.dtype)))
    return builder.bitcast(builder.gep(view.data, [start]), element_type.as_pointer())


@lower_getattr_generic(_ViewType)
def _generate_getattr(
    context: BaseContext, builder: ir.IRBuilder, view_type: _ViewType, value: ir.Value, name: str
) -> ir.Value:
    pointer = _build_field_pointer(context, builder, view_type, value, name)
    field_type = view_type.get_field_type(name)
    shape = view_type.fields[name].shape
    if shape == ():
        return context.unpack_value(builder, field_type, pointer)
    if shape is None:
        lengths = [context.make_helper(builder, view_type, value).n_experts]
    else:
        lengths = [context.get_constant(types.intp, length) for length in shape]
    return build_array_view(context, builder, field_type, pointer, lengths)


@lower_setattr_generic(_ViewType)
def _generate_setattr(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values, name: str
) -> None:
    view, source = args
    view_type, source_type = signature.args
    field_type = view_type.get_field_type(name)
    if isinstance(field_type, types.Array):
        target = _generate_getattr(context, builder, view_type, view, name)
        context.compile_internal(builder, _fill_array, types.void(field_type, source_type), [target, source])
    else:
        pointer = _build_field_pointer(context, builder, view_type, view, name)
        value = context.cast(builder, source, source_type, field_type)
        context.pack_value(builder, field_type, value, pointer)


def _fill_array(target: FloatArray, source: FloatArray) -> None:
    target[:] = source
