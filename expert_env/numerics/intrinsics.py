"""Operations that Numba cannot express. Each is a Python function with a generator of equivalent LLVM IR."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

type FunctionAddress = Any
"""The address of a kernel's machine code, or with NUMBA_DISABLE_JIT=1 the Python function."""
type Values = Sequence[ir.Value]
type CodeGenerator = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]

_CONTRACT = ("contract",)


def register_intrinsic[F: Callable[..., object]](
    get_signature: Callable[..., Signature | None], generate_ir: CodeGenerator
) -> Callable[[F], F]:
    """Make the decorated function callable from compiled code, where `generate_ir` emits its instructions.

    `get_signature` takes the arguments' Numba types, and returns None if they are not supported.
    """

    def register_function(function: F) -> F:
        type_callable(function)(lambda context: get_signature)
        lower_builtin(function, types.VarArg(types.Any))(generate_ir)
        vars(function)["is_intrinsic"] = True
        return function

    return register_function


def _get_binary_signature(first: types.Type, second: types.Type) -> Signature:
    return types.float64(types.float64, types.float64)


def _generate_sum(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    return builder.fadd(*args, flags=("reassoc", "nsz", *_CONTRACT))


def _make_select_generator(comparison: str) -> CodeGenerator:
    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered(comparison, *args, flags=flags), *args, flags=flags)

    return generate_ir


@register_intrinsic(_get_binary_signature, _generate_sum)
def accumulate(total: float, term: float) -> float:
    """Return `total + term`. The terms of a sum may be reordered, so that its loop can be vectorised."""
    return total + term


@register_intrinsic(_get_binary_signature, _make_select_generator("<"))
def lesser(first: float, second: float) -> float:
    """Return the minimum of two numbers that are not NaN. A loop that calls it can be vectorised."""
    return first if first < second else second


@register_intrinsic(_get_binary_signature, _make_select_generator(">"))
def greater(first: float, second: float) -> float:
    """Return the maximum of two numbers that are not NaN. A loop that calls it can be vectorised."""
    return first if first > second else second


def make_polynomial(coefficients: Iterable[float]) -> Callable[[float], float]:
    """Return x ↦ Σ coefficients[i] xⁱ, unrolled: an inner loop would prevent vectorising its caller."""
    constants = tuple(map(float, coefficients))

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        # Estrin's scheme combines adjacent terms pairwise, and the pairs are independent of each other.
        [power] = args
        terms = [power.type(constant) for constant in constants]
        while len(terms) > 1:
            sums = [
                builder.fadd(builder.fmul(high, power, flags=_CONTRACT), low, flags=_CONTRACT)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms = sums + terms[2 * len(sums) :]
            power = builder.fmul(power, power)
        return terms[0]

    @register_intrinsic(lambda x: types.float64(types.float64), generate_ir)
    def evaluate_polynomial(x: float) -> float:
        total = 0.0
        for constant in reversed(constants):
            total = total * x + constant
        return total

    return evaluate_polynomial


def build_array_view(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, data: ir.Value, shape: Values
) -> ir.Value:
    """Emit a C-contiguous array over the buffer at `data`, which the array does not own."""
    view = context.make_array(array_type)(context, builder)
    item_size = context.get_constant(types.intp, array_type.dtype.bitwidth // 8)
    strides = [item_size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(data, view.data.type)
    context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
    return view._getvalue()  # noqa: SLF001


def _get_row_signature(array: types.Array, index: types.Type, length: types.Type) -> Signature | None:
    return array.copy(ndim=1)(array, types.intp, types.intp) if array.layout == "C" else None


def _generate_row(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    array, index, length = args
    array_type = signature.args[0]
    source = context.make_array(array_type)(context, builder, array)
    row_length = builder.extract_value(source.shape, array_type.ndim - 1)
    data = builder.gep(source.data, [builder.mul(row_length, index)])
    return build_array_view(context, builder, signature.return_type, data, [length])


@register_intrinsic(_get_row_signature, _generate_row)
def get_row[T: np.generic](array: NDArray[T], index: int, length: int) -> NDArray[T]:
    """Return a view of `length` elements from the start of row `index`, without a bounds check.

    `array` is C-contiguous, and `index` is a flat index over all its axes but the last. The view may extend
    into later rows. A constant `length` lets the compiler unroll loops over the view.
    """
    return array.reshape(-1)[index * array.shape[-1] :][:length]


def make_indirect_call(callee_signature: Signature) -> Callable[[FunctionAddress, tuple[object, ...]], Any]:
    """Return `call_kernel(address, arguments)`, so that one compiled loop can call any kernel of a type.

    `address` comes from `get_function_address`. The callee's exceptions propagate.
    """
    return_type = callee_signature.return_type
    parameter_types = callee_signature.args

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        address, packed_arguments = args
        convention = context.call_conv
        function_type = convention.get_function_type(return_type, parameter_types)
        callee = builder.inttoptr(address, function_type.as_pointer())
        arguments = []
        for index, parameter_type in enumerate(parameter_types):
            argument = builder.extract_value(packed_arguments, index)
            arguments.append(context.cast(builder, argument, signature.args[1][index], parameter_type))
        status, result = convention.call_function(builder, callee, return_type, parameter_types, arguments)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    @register_intrinsic(lambda address, arguments: return_type(types.intp, arguments), generate_ir)
    def call_kernel(address: FunctionAddress, arguments: tuple[object, ...]) -> object:
        return address(*arguments)

    call_kernel.__name__ = f"call_kernel[{callee_signature}]"  # Part of each caller's fingerprint.
    return call_kernel
