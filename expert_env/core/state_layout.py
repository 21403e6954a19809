"""The state that a compiled agent or adversary declares by annotations, and the buffer that stores it."""

import inspect
import math
from functools import cache
from typing import Annotated, ClassVar, get_args, get_origin

from expert_env.array_types import FloatArray
from expert_env.core.protocols import StructFields
from expert_env.memory import require_memory
from expert_env.numerics.random_streams import STREAM_SIZE, UInt64Array
from expert_env.numerics.struct_view import Field, StructView, allocate_aligned, make_view_factory, pad_length

# `get_origin` of a `type` alias is None, so these stay assignments.
PerExpert = Annotated[FloatArray, "a number for each expert"]
Stream = Annotated[UInt64Array, "a seeded random stream, for expert_env.numerics.uniform"]

_SCALAR_DTYPES: dict[object, str] = {float: "float64", int: "int64", bool: "bool"}


class StateLayout:
    """The offsets of the fields in one game's buffer: first the `PerExpert` fields, then all others."""

    def __init__(self, class_name: str, annotations: dict[str, object]) -> None:
        vector_names = [name for name, annotation in annotations.items() if annotation == PerExpert]
        self.expert_fields = tuple(Field(name, "float64", None, i, 0) for i, name in enumerate(vector_names))
        self.stream_names = [name for name, annotation in annotations.items() if annotation == Stream]
        state_fields = []
        self._state_size = 0
        for name, annotation in annotations.items():
            if name not in vector_names:
                dtype, shape = _get_storage_type(class_name, name, annotation)
                state_fields.append(Field(name, dtype, shape, len(vector_names), self._state_size))
                self._state_size += math.prod(shape)
        self.state_fields = tuple(state_fields)
        self.fields = self.expert_fields + self.state_fields
        self.view_state = make_view_factory(self.state_fields)
        self.view_experts = make_view_factory(self.expert_fields)

    def allocate_buffers(self, n_games: int, n_experts: int) -> FloatArray:
        """Return a zeroed buffer for each game, as the rows of a matrix."""
        size = len(self.expert_fields) * pad_length(n_experts) + self._state_size
        require_memory(f"the state of {n_experts:,} experts", 8 * n_games * size)
        return allocate_aligned(n_games, size)

    def get_fields(self, buffer: FloatArray, n_experts: int) -> tuple[StructFields, StructFields]:
        """Return the views `state` and `experts` of one buffer, or of a matrix of them."""
        state = StructView(self.state_fields, buffer, n_experts)
        return state, StructView(self.expert_fields, buffer, n_experts)

    def copy_attributes(self, owner: object, state: StructFields, experts: StructFields) -> None:
        """Initialize each field from the attribute of `owner` that has the same name, if there is one."""
        for view, fields in ((state, self.state_fields), (experts, self.expert_fields)):
            for field in fields:
                value = getattr(owner, field.name, None)
                if value is not None and not callable(value):
                    setattr(view, field.name, value)


@cache
def build_layout(cls: type, base: type, *base_fields: tuple[str, object]) -> StateLayout:
    """Lay out `base_fields`, then the fields that `cls` and its parents below `base` declare."""
    annotations = dict(base_fields)
    base_options = {name for parent in base.__mro__ for name in inspect.get_annotations(parent)}
    aliases = {"PerExpert": PerExpert, "Stream": Stream}  # They may have been imported inside a function.
    for parent in reversed(cls.__mro__):
        if parent is base or not issubclass(parent, base):
            continue
        for name, annotation in inspect.get_annotations(parent, locals=aliases, eval_str=True).items():
            if name in base_options or ClassVar in (annotation, get_origin(annotation)):
                continue
            if hasattr(base, name) or name in dict(base_fields):
                raise TypeError(f"{cls.__name__} declares {name}, which {base.__name__} uses; rename it")
            is_field_type = annotation in _SCALAR_DTYPES or get_origin(annotation) is Annotated
            if is_field_type or not name.startswith("_"):
                annotations[name] = annotation
    return StateLayout(cls.__name__, annotations)


def _get_storage_type(class_name: str, name: str, annotation: object) -> tuple[str, tuple[int, ...]]:
    if annotation in _SCALAR_DTYPES:
        return _SCALAR_DTYPES[annotation], ()
    if annotation == Stream:
        return "uint64", (STREAM_SIZE,)
    if get_origin(annotation) is Annotated and isinstance(shape := get_args(annotation)[1], tuple):
        return "float64", shape
    raise TypeError(
        f"{class_name} declares {name}: {getattr(annotation, '__name__', annotation)}, but a field must be "
        "float, int, bool, PerExpert, Stream or Annotated[np.ndarray, shape]; if this is not state, "
        "remove the annotation or make it a ClassVar"
    )
