"""Copies a function together with all that it reads and calls.

Numba fixes a function's options, and the values of the globals that it reads, when it first compiles it. A copy can be
compiled afresh, with other options, and leaves the user's own function as it was.
"""

import builtins
import dis
import functools
import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType

import numpy as np

# Numba knows these libraries' functions by identity, so copies of them would not compile.
_LIBRARIES = frozenset({"numpy", "numba", "scipy", *sys.stdlib_module_names})


def is_from_library(module_name: str) -> bool:
    """Whether a module's functions are to be left as they are."""
    return module_name.partition(".")[0] in _LIBRARIES


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of every function defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


@functools.cache
def _global_names(code: CodeType) -> tuple[str, ...]:
    instructions = [each for part in _with_nested(code) for each in dis.get_instructions(part)]
    return tuple(each.argval for each in instructions if each.opname == "LOAD_GLOBAL")


def _attribute_names(function: FunctionType) -> tuple[str, ...]:
    """Every name that a function might look up in a module."""
    return tuple(name for part in _with_nested(function.__code__) for name in part.co_names)


def _globals_read(function: FunctionType) -> dict[str, object]:
    """The globals that a function reads, by name."""
    namespace = function.__globals__
    return {name: namespace[name] for name in _global_names(function.__code__) if name in namespace}


def _attributes_read(module: ModuleType, attributes: tuple[str, ...]) -> dict[str, object]:
    """Those of the `attributes` that a module has, by name."""
    return {name: vars(module)[name] for name in attributes if name in vars(module)}


class FunctionCopier(ABC):
    """Copies functions, and the modules through which they call others. A subclass says which, and what they become."""

    def __init__(self) -> None:
        # A copy is recorded before its callees are copied, because calls can be recursive.
        self._made: dict[Hashable, object] = {}

    @abstractmethod
    def source(self, value: object) -> FunctionType | None:
        """The Python function behind a value, if that is to be copied."""

    @abstractmethod
    def wrapped(self, original: object, function: FunctionType) -> object:
        """What takes the place of `original`, given the copy of its source."""

    def constant(self, value: object) -> object:
        """What takes the place of any other value."""
        return value

    def identity(self, value: object) -> Hashable:
        """What tells a function that is to be copied from another that reads the same values."""
        return value

    def contents(self, value: object, attributes: tuple[str, ...] = (), seen: list[object] | None = None) -> Hashable:
        """All that numba would compile into a function that reads `value` and, if that is a module, these attributes.

        One copy can serve all functions with equal contents.
        """
        seen = [] if seen is None else seen
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, tuple):
            return type(value), *(self.contents(part, attributes, seen) for part in value)

        parts: tuple[object, ...]
        if (source := self.source(value)) is not None:
            name, attributes = self.identity(value), _attribute_names(source)
            captured = tuple(cell.cell_contents for cell in source.__closure__ or ())
            defaults = source.__defaults__, tuple((source.__kwdefaults__ or {}).items())
            parts = (*_globals_read(source).items(), captured, defaults)
        elif isinstance(value, ModuleType) and not is_from_library(value.__name__):
            name, parts = value.__name__, tuple(_attributes_read(value, attributes).items())
        else:
            return (type(value), value) if isinstance(value, Hashable) else id(value)

        if (value, attributes) in seen:
            return name, seen.index((value, attributes))
        seen.append((value, attributes))
        return name, self.contents(parts, attributes, seen)

    def copy(self, value: object, attributes: tuple[str, ...] = ()) -> object:
        """`value` with copies for the functions in it. Of a module, only `attributes` are kept."""
        if (source := self.source(value)) is not None:
            return self._made.get(value) or self._copy_function(value, source)
        if isinstance(value, ModuleType) and not is_from_library(value.__name__):
            return self._made.get((value, attributes)) or self._copy_module(value, attributes)
        return self.constant(value)

    def _copy_module(self, module: ModuleType, attributes: tuple[str, ...]) -> ModuleType:
        # Under the module's own name, a pickle of the copy would only refer to the original.
        copy = self._made[module, attributes] = ModuleType(f"copy of {module.__name__}")
        for name, part in _attributes_read(module, attributes).items():
            setattr(copy, name, self.copy(part, attributes))
        return copy

    def _copy_function(self, original: object, source: FunctionType) -> object:
        # Numba imports a function's module by its name, and NumPy's methods import through their caller's builtins.
        namespace: dict[str, object] = {"__name__": "__main__", "__builtins__": builtins}
        cells = tuple(CellType(cell.cell_contents) for cell in source.__closure__ or ())
        defaults = source.__defaults__ and tuple(map(self.constant, source.__defaults__))
        function = FunctionType(source.__code__, namespace, source.__name__, defaults, cells)
        function.__kwdefaults__ = source.__kwdefaults__ and {
            name: self.constant(value) for name, value in source.__kwdefaults__.items()
        }
        self._made[original] = self.wrapped(original, function)

        attributes = _attribute_names(source)
        for name, part in _globals_read(source).items():
            namespace[name] = self.copy(part, attributes)
        for cell in cells:
            cell.cell_contents = self.copy(cell.cell_contents, attributes)
        return self._made[original]
