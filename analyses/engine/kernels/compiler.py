"""Teaches numba the two types that the kernels are written in: shared structs, and vectors of lanes.

numba does not keep vector accumulators in registers by itself. With an explicit vector type it does, and LLVM maps
that type to whatever SIMD width the machine has.
"""

import operator
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar, cast, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model

from analyses.engine.kernels.layout import LANES, Shared

Lanes = Any  # a float64 in each lane; scalars mix with it freely
Function = TypeVar("Function", bound=Callable[..., Any])

# No allocation, exceptions or Python wrappers: the machine code must run without numba loaded.
OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class VectorType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"{element}x{LANES}")


class SharedType(types.Type):
    def __init__(self, declared: type[Shared]) -> None:
        self.members: dict[str, Any] = {member.name: member.type for member in fields(declared)}
        super().__init__(declared.__name__)


_LANES, _MASK = VectorType(types.float64), VectorType(types.boolean)
_LANE_ARRAY = types.CPointer(_LANES)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, _VECTOR if vector == _LANES else ir.VectorType(ir.IntType(1), LANES))


@register_model(SharedType)
class _SharedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, shared: SharedType) -> None:
        super().__init__(manager, shared, ir.IntType(64).as_pointer())


@cache
def numba_type(declared: Any) -> types.Type:
    scalars = {int: types.int64, float: types.float64, bool: types.boolean, Lanes: _LANES}
    if declared in scalars:
        return scalars[declared]
    if isinstance(declared, type):
        return SharedType(declared)
    _, element, *lanes = get_args(declared)
    return _LANE_ARRAY if lanes else types.CPointer(numba.from_dtype(np.dtype(element)))


def kernel(function: Function) -> Function:
    """Compile a function once, for the types that it declares."""
    arguments = tuple(numba_type(declared) for name, declared in function.__annotations__.items() if name != "return")
    return cast(Function, numba.njit([arguments], **OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a small function into its callers, for scalars or lanes alike."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


@infer_getattr
class _Members(AttributeTemplate):
    key = SharedType

    def generic_resolve(self, shared: SharedType, name: str) -> types.Type:  # type: ignore[override]
        return numba_type(shared.members[name])


@lower_getattr_generic(SharedType)
def _load_member(context: Any, builder: Any, shared: SharedType, table: Any, name: str) -> Any:
    cell = builder.gep(table, [_INT(list(shared.members).index(name))])
    member = builder.load(builder.bitcast(cell, context.get_value_type(numba_type(shared.members[name])).as_pointer()))
    member.set_metadata("invariant.load", builder.module.add_metadata([]))
    return member


def _declare(key: Any, typer: Callable[..., Any]) -> None:
    """Register `typer(*argument types) -> signature or None` for a function or operator."""

    def generic(_: Any, arguments: Any, keywords: Any) -> Any:
        return typer(*map(types.unliteral, arguments))

    infer_global(key)(type("Template", (AbstractTemplate,), {"key": staticmethod(key), "generic": generic}))


def _broadcast(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, LANES)(None))


def _lanewise(key: Any, arity: int, build: Callable[..., Any], *, mask: bool = False, scalar: bool = False) -> None:
    """Define an operation on vectors and, if `scalar`, on plain numbers too."""

    def typer(*arguments: types.Type) -> Any:
        if any(isinstance(argument, VectorType) for argument in arguments):
            widened = (types.float64 if isinstance(argument, types.Number) else argument for argument in arguments)
            return (_MASK if mask else _LANES)(*widened)
        return types.float64(*arguments) if scalar else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(signature.return_type, VectorType):
            values = [_broadcast(builder, value) if value.type == ir.DoubleType() else value for value in values]
        return build(builder, *values)

    _declare(key, typer)
    if scalar:
        lower_builtin(key, *[types.Any] * arity)(lower)
    elif arity == 1:
        lower_builtin(key, VectorType)(lower)
    else:
        for pair in ((VectorType, VectorType), (VectorType, types.Float), (types.Float, VectorType)):
            lower_builtin(key, *pair)(lower)


def _intrinsic(name: str) -> Callable[..., Any]:
    def build(builder: Any, value: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}f64" if value.type == _VECTOR else f"llvm.{name}.f64"
        signature = ir.FunctionType(value.type, [value.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [value])

    return build


def _arithmetic(name: str) -> Callable[..., Any]:
    # Fusing a multiply with an add only removes a rounding, so the error bounds still hold.
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def _compiled_only(name: str) -> Callable[..., Any]:
    def operation(*_: Any) -> Any:
        raise TypeError(f"{name} exists only inside a kernel")

    operation.__name__ = operation.__qualname__ = name
    return operation


where = _compiled_only("where")  # (mask, if true, if false)
larger = _compiled_only("larger")  # (a, b); b if either is NaN
smaller = _compiled_only("smaller")  # (a, b); b if either is NaN
root = _compiled_only("root")
nearest = _compiled_only("nearest")  # whole number
single = _compiled_only("single")  # the nearest float32
spread = _compiled_only("spread")  # (scalar) in every lane
consecutive = _compiled_only("consecutive")  # (array, start): one element in each lane
some = _compiled_only("some")  # (mask): true in any lane

for _name, _keys in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul,),
    "fdiv": (operator.truediv,),
}.items():
    for _key in _keys:
        _lanewise(_key, 2, _arithmetic(_name))
for _symbol, _key in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
    _lanewise(_key, 2, _comparison(_symbol), mask=True)
_lanewise(operator.and_, 2, lambda builder, left, right: builder.and_(left, right), mask=True)
_lanewise(operator.or_, 2, lambda builder, left, right: builder.or_(left, right), mask=True)
_lanewise(operator.neg, 1, lambda builder, value: builder.fneg(value))
_lanewise(abs, 1, _intrinsic("fabs"))
_lanewise(root, 1, _intrinsic("sqrt"), scalar=True)
_lanewise(nearest, 1, _intrinsic("rint"), scalar=True)
_lanewise(larger, 2, _extreme(">"), scalar=True)
_lanewise(smaller, 2, _extreme("<"), scalar=True)
_lanewise(where, 3, lambda builder, mask, yes, no: builder.select(mask, yes, no), scalar=True)
_lanewise(single, 1, lambda b, value: b.fpext(b.fptrunc(value, ir.VectorType(ir.FloatType(), LANES)), _VECTOR))

_declare(spread, lambda value: _LANES(types.float64))
_declare(consecutive, lambda array, start: _LANES(array, types.int64))
_declare(some, lambda mask: types.boolean(mask))
_declare(operator.getitem, lambda vector, lane: types.float64(vector, types.int64) if vector == _LANES else None)
_declare(
    operator.getitem,
    lambda array, at: types.float64(array, at) if array == _LANE_ARRAY and isinstance(at, types.BaseTuple) else None,
)
_declare(
    operator.setitem,
    lambda array, at, value: (
        types.none(array, at, types.float64) if array == _LANE_ARRAY and isinstance(at, types.BaseTuple) else None
    ),
)


@lower_builtin(spread, types.Float)
def _spread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _broadcast(builder, values[0])


@lower_builtin(consecutive, types.CPointer, types.Integer)
def _consecutive(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(values[0], [values[1]]), _VECTOR.as_pointer()), align=8)


@lower_builtin(some, VectorType)
def _some(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(LANES)(0))


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _extract(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _cell(builder: Any, array: Any, at: Any) -> Any:
    row, lane = cgutils.unpack_tuple(builder, at, 2)
    return builder.gep(builder.bitcast(builder.gep(array, [row]), ir.DoubleType().as_pointer()), [lane])


@lower_builtin(operator.getitem, types.CPointer, types.BaseTuple)
def _load_cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_cell(builder, *values))


@lower_builtin(operator.setitem, types.CPointer, types.BaseTuple, types.Float)
def _store_cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _cell(builder, *values[:2]))
    return context.get_dummy_value()
