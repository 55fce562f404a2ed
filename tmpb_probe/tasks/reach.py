"""Everything that a user's object can reach, through its functions' variables too."""

import dis
import gc
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

# Code that reads only these of an environment does not depend on its state.
_SPACES = ("observation_space", "action_space")


class _Read(NamedTuple):
    """A global or enclosed variable, and the attributes that are then read from it."""

    variable: str
    is_global: bool
    attributes: tuple[str, ...]


def reachable(*roots: Any) -> list[Any]:
    """The roots and all that they hold or read, in an order that repeats.

    Modules, and the classes and globals of installed libraries, are not entered.
    """
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        thing = waiting.pop()
        if id(thing) not in found and not isinstance(thing, int | float | str):
            found[id(thing)] = thing
            waiting.extend(_held_by(thing))
    return list(found.values())


def _held_by(thing: Any) -> list[Any]:
    if isinstance(thing, ModuleType | CodeType):
        return []
    if isinstance(thing, FunctionType):
        return [thing.__defaults__, thing.__kwdefaults__, *_variables(thing)]
    if isinstance(thing, type):
        if _is_library(thing.__module__):
            return []
        return [*vars(thing).values(), *thing.__bases__]
    # Asking for an object's __dict__ first makes it list its parts in one fixed way.
    with suppress(TypeError):
        vars(thing)
    return gc.get_referents(thing)


def _variables(function: FunctionType) -> Iterator[Any]:
    enclosed = {}
    cells = function.__closure__ or ()
    for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
        with suppress(ValueError):  # a cell may be empty
            enclosed[name] = cell.cell_contents
    own_globals = {} if _is_library(function.__module__) else function.__globals__
    for read in _reads(function.__code__):
        scope = own_globals if read.is_global else enclosed
        value = scope.get(read.variable)
        space = next((name for name in read.attributes if name in _SPACES), None)
        yield getattr(value, space, value) if space else value


@cache
def _reads(code: CodeType) -> list[_Read]:
    reads = []
    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            following = instructions[index + 1 : index + 5]
            chain = takewhile(lambda each: each.opname == "LOAD_ATTR", following)
            attributes = tuple(each.argval for each in chain)
            is_global = instruction.opname == "LOAD_GLOBAL"
            reads.append(_Read(instruction.argval, is_global, attributes))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += _reads(constant)
    return reads


def _is_library(module: str | None) -> bool:
    if str(module).partition(".")[0] in sys.stdlib_module_names:
        return True
    file = str(getattr(sys.modules.get(str(module)), "__file__", ""))
    return "site-packages" in file or "dist-packages" in file
