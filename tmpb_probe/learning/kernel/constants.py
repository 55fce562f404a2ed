"""Values that are part of their numba type, so that code is compiled for them."""

from typing import Any

from numba import typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)


class Constants:
    """A base for frozen dataclasses of numbers and tuples."""

    @property
    def _numba_type_(self) -> "_ConstantsType":
        return _ConstantsType(self)


class _ConstantsType(types.Dummy):  # type: ignore[misc]
    def __init__(self, values: Constants) -> None:
        self.values = values
        super().__init__(repr(values))


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _ConstantsType

    def generic_resolve(self, kind: _ConstantsType, name: str) -> Any:
        return typeof(getattr(kind.values, name))


def _emit_attribute(
    context: Any, builder: Any, kind: _ConstantsType, _: Any, name: str
) -> Any:
    value = getattr(kind.values, name)
    return context.get_constant_generic(builder, typeof(value), value)


def _unbox_nothing(kind: _ConstantsType, value: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


register_model(_ConstantsType)(models.OpaqueModel)
unbox(_ConstantsType)(_unbox_nothing)
infer_getattr(_Attributes)
lower_getattr_generic(_ConstantsType)(_emit_attribute)
