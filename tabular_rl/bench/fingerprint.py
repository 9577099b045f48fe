"""Hashes an agent with all the code and data that it can reach, to tell whether a stored run is still its own.

A module of the user's counts by its source file, and also by what it holds in memory, because it may have been edited
or patched since it was imported. A script or a notebook counts only by the definitions and values in memory that the
agent reaches: its source, if it has one, also holds the call of `benchmark`, which is free to change. Installed code
counts by its name, its file and the distribution that it came in.
"""

import builtins
import contextlib
import copyreg
import functools
import importlib
import importlib.util
import io
import itertools
import os
import runpy
import sys
import threading
import types
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from numba.extending import is_jitted

from tabular_rl.bench import references
from tabular_rl.bench.software import file_hash, is_installed, short_hash
from tabular_rl.bench.variables import Reach

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)})
_WITHOUT_CONTENT = (
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    type(threading.Lock()),
    type(threading.RLock()),
)
# What Python and numba note on a class or a function, at times of their own choosing, and documentation.
_BOOKKEEPING = frozenset({
    "__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__", "_abc_impl", "__annotations__",
    "__annotate_func__", "__annotations_cache__", "source_files",
})  # fmt: skip
# With these, code reaches other code by a name that is known only when it runs.
_DYNAMIC = {
    id(eval): "eval",
    id(exec): "exec",
    id(globals): "globals",
    id(__import__): "__import__",
    id(importlib.import_module): "import_module",
    id(importlib.util.spec_from_file_location): "spec_from_file_location",
    id(runpy.run_path): "run_path",
    id(runpy.run_module): "run_module",
    id(sys.modules): "sys.modules",
}
_REGISTRY_READERS = frozenset(map(id, (gym.make, gym.make_vec, gym.spec, gym.registry)))
_MISSING = "<missing>"
_HEAP_TYPE = 1 << 9  # The flag of a class that was made at run time, and not compiled into Python.


@dataclass
class Fingerprint:
    """What a value consists of. Two values behave alike if these fields are equal and there is no `doubt`.

    Attributes:
        digest: A hash of the value itself, in which whatever has an entry below counts only by its name.
        imported: A hash of each source file and each global that it reaches in the user's modules.
        installed: A hash of the file of each installed module that it reaches directly, and of Gymnasium's
            registrations if it can read them.
        packages: The top-level packages of both kinds, but for this one and the standard library.
        doubt: Why the hashes may miss a change, if they may.
    """

    digest: str = ""
    imported: dict[str, str] = field(default_factory=dict)
    installed: dict[str, str] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)
    doubt: str | None = None


def fingerprint(value: object) -> Fingerprint:
    """The same in every process for the same code and data. It imports the modules that the code would import."""
    return _Walk().through(value)


def reach_of(value: object) -> Reach:
    """The variables and objects that are met in taking the value's fingerprint."""
    walk = _Walk()
    walk.through(value)
    return walk.reach


def _is_library(module: types.ModuleType) -> bool:
    package = vars(sys.modules.get(module.__name__.partition(".")[0], module))
    if place := package.get("__file__") or next(iter(package.get("__path__", ())), None):
        return is_installed(place)
    return package["__name__"] in sys.stdlib_module_names


def _importable(name: object) -> types.ModuleType | None:
    """The imported module of that name, unless it is the script."""
    module = sys.modules.get(name) if isinstance(name, str) else None
    return None if module is sys.modules["__main__"] else module


def _is_plain(items: Sequence[Any]) -> bool:
    """Whether `repr` shows all of the items, which is much faster for long lists such as a model's labels."""
    while (kinds := set(map(type, items))) == {tuple}:
        items = list(itertools.chain.from_iterable(items))
    return kinds <= _ATOMS


def _own_attributes(owner: object) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in getattr(owner, "__dict__", {}).items() if name not in _BOOKKEEPING]


class _Walk:
    """One pass over everything that a value reaches."""

    def __init__(self) -> None:
        self._found = Fingerprint()
        self.reach = Reach()
        self._waiting: list[tuple[types.ModuleType, str]] = []
        # By id. Each value is kept beside its hash, so that its id is not given to another.
        self._hashed: dict[int, tuple[object, str]] = {}
        self._defining = ""

    def through(self, root: object) -> Fingerprint:
        try:
            self._found.digest = self._hash(root)
            while self._waiting:
                module, name = self._waiting.pop()
                self._defining, self._hashed = f"{module.__name__}.{name}", {}
                self._found.imported[self._defining] = self._hash(getattr(module, name, _MISSING))
        except Exception as error:  # Data may be nested too deeply, and looking at an object may run any code.
            self._doubt(f"reading its data raised {type(error).__name__}")
        return self._found

    def _doubt(self, reason: str) -> str:
        self._found.doubt = self._found.doubt or reason
        return "<unknown>"

    def _hash(self, value: object) -> str:
        if type(value) in _ATOMS:
            return repr(value)
        if id(value) not in self._hashed:
            self._hashed[id(value)] = value, f"<cycle {len(self._hashed)}>"
            self._hashed[id(value)] = value, short_hash(repr(self._content(value)).encode())
        return self._hashed[id(value)][1]

    def _hashes(self, values: Iterable[object]) -> list[str]:
        return [self._hash(value) for value in values]

    def _content(self, value: Any) -> object:
        """Plain data whose `repr` holds all that matters about the value."""
        kind = type(value)
        if id(value) in _DYNAMIC:
            return self._doubt(f"it uses {_DYNAMIC[id(value)]}, so the code that it runs is not known beforehand")
        if id(value) in _REGISTRY_READERS:
            self._note_registrations()
            return getattr(value, "__name__", "registry")
        if kind in (list, tuple):
            return kind.__name__, repr(value) if _is_plain(value) else self._hashes(value)
        if kind in (set, frozenset):
            return kind.__name__, sorted(self._hashes(value))
        if kind in (dict, types.MappingProxyType):
            return "dict", self._hashes(value.keys()), self._hashes(value.values())
        home = _importable(kind.__module__)
        self.reach.add_object(value, is_of_a_library=home is not None and _is_library(home))
        if kind is np.ndarray and not value.dtype.hasobject:
            return repr(value.dtype), value.shape, short_hash(value.tobytes())
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, types.CodeType):
            return self._hashes(references.behaviour(value))
        if name := self._name_of(value):
            self.reach.shared[id(value)] = value
            return name
        if isinstance(value, type):
            self.reach.add_class(value)
            return value.__qualname__, self._hashes([kind, value.__bases__, _own_attributes(value)])
        if isinstance(value, types.FunctionType):
            return self._function(value)
        return self._hashes([kind, self._state(value)])

    def _note_registrations(self) -> None:
        """Each apart, so that registering a further environment changes nothing."""
        if id(gym.registry) not in self.reach.shared:
            self.reach.shared[id(gym.registry)] = gym.registry
            for name, spec in list(gym.registry.items()):
                self._found.installed[f"the registration of {name}"] = self._hash(vars(spec))

    def _state(self, value: Any) -> object:
        """What an object holds: as pickle sees it, but for the kinds that pickle refuses or marks with an address."""
        if isinstance(value, _WITHOUT_CONTENT) or value is os.environ:  # Variables count where a function names them.
            return None
        if isinstance(value, io.IOBase) and (value.closed or value.writable()):
            return None
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget, value.fset, value.fdel
        if isinstance(value, functools.cached_property):
            return value.func
        if is_jitted(value):
            return value.py_func, value.targetoptions
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            content = value.detach().cpu().contiguous().flatten().view(sys.modules["torch"].uint8).numpy()
            return str(value.dtype), tuple(value.shape), value.requires_grad, content
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = value.__reduce_ex__(4) if reducer is None else reducer(value)
        except Exception:  # An object may raise anything to say that it cannot be pickled.
            return self._doubt(f"it holds a {type(value).__name__}, whose content cannot be read")
        if isinstance(recipe, str):  # Pickle would go by the name alone, as for a cached function.
            return recipe, _own_attributes(value)
        # The fourth and fifth entries iterate over the items of a list or a dict.
        items = [list(each or ()) for each in recipe[3:5]]
        home = _importable(type(value).__module__)
        left_out = None if home and _is_library(home) else _own_attributes(value)  # `__getstate__` may drop some.
        return recipe[:3], items, left_out

    def _name_of(self, value: Any) -> str | None:
        """The name under which a class or a function can be imported, if that name can stand for it."""
        if not callable(value):
            return None
        name, home = getattr(value, "__qualname__", None), getattr(value, "__module__", None)
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType):
            # `random.random` and its like are methods of a global generator, whose state is no setting.
            name, home = getattr(value, "__name__", None), type(owner).__module__
        if not isinstance(name, str) or (module := _importable(home)) is None:
            return None
        found: object = module
        for part in name.split("."):
            found = getattr(found, part, None)
        is_there = found is value
        if _is_library(module):
            is_built_in = isinstance(value, type) and home == "builtins" and not value.__flags__ & _HEAP_TYPE
            return f"{self._note(module)}.{name}" if is_there or is_built_in else None
        is_global = is_there and "." not in name and f"{home}.{name}" != self._defining
        return self._global(module, name) if is_global else None

    def _note(self, module: types.ModuleType) -> str:
        """Adds a module's file to the fingerprint, and returns its name."""
        name, package = module.__name__, module.__name__.partition(".")[0]
        is_library = _is_library(module)
        if package == "tabular_rl" or (is_library and package in sys.stdlib_module_names):
            return name
        self._found.packages.add(package)
        files, entry = self._found.installed if is_library else self._found.imported, f"the source of {name}"
        if entry not in files and (path := vars(module).get("__file__")):
            files[entry] = file_hash(path)
        return name

    def _global(self, module: types.ModuleType, name: str) -> str:
        """Queues a global of one of the user's modules for an entry of its own, and returns its full name."""
        entry = f"{self._note(module)}.{name}"
        self.reach.add_global(vars(module), name)
        if entry not in self._found.imported:
            self._found.imported[entry] = ""
            self._waiting.append((module, name))
        return entry

    def _module(self, module: types.ModuleType) -> object:
        """A module that is passed around whole, so that any of its globals may be read."""
        if _is_library(module):
            return self._note(module)
        names = sorted(name for name in vars(module) if not name.startswith("__"))
        return [(name, self._attribute(module, [name])) for name in names]

    def _attribute(self, module: types.ModuleType, path: Sequence[str]) -> str:
        """What `module.a.b` stands for: the first thing along the path that is not a module."""
        value, rest = getattr(module, path[0], _MISSING), path[1:]
        if isinstance(value, types.ModuleType) and rest:
            return self._attribute(value, rest)
        if _is_library(module):
            is_special = id(value) in _DYNAMIC or id(value) in _REGISTRY_READERS or value is sys.argv
            is_hashed = is_special or isinstance(value, type | types.FunctionType)
            return self._hash(value) if is_hashed else f"{self._note(module)}.{path[0]}"
        self.reach.add_global(vars(module), path[0])
        return self._global(module, path[0]) if _importable(module.__name__) is module else self._hash(value)

    def _function(self, function: types.FunctionType) -> object:
        if function.__globals__ is vars(functools) and "registry" in vars(function):  # Made by `singledispatch`.
            return self._hash(vars(function)["registry"])
        captured = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has not been set.
                captured.append(cell.cell_contents)
        held = self._hashes([captured, function.__defaults__, function.__kwdefaults__, _own_attributes(function)])
        home = _importable(function.__globals__.get("__name__"))
        if home is not None and vars(home) is not function.__globals__:
            home = None
        code = function.__code__
        if home is not None:
            self._note(home)
            if _is_library(home) and not code.co_filename.startswith("<"):  # Such as a decorator's wrapper.
                return home.__name__, code.co_qualname, held
        self.reach.add_function(function)
        if any("__subclasses__" in each.co_names for each in references.nested_code(code)):
            self._doubt("it uses __subclasses__, so the code that it runs is not known beforehand")
        used = [self._used(function, home, path) for path in references.global_paths(code)]
        imported = [self._imported(function, statement) for statement in references.imports(code)]
        return self._hash(code), held, used, imported, self._environment_variables(function)

    def _used(self, function: types.FunctionType, home: types.ModuleType | None, path: Sequence[str]) -> str:
        """What a global name, and the attributes taken from it, stand for in a function."""
        if home is not None and path[0] in function.__globals__:
            return self._attribute(home, path)
        if path[0] not in function.__globals__:
            return self._attribute(builtins, path)
        value = function.__globals__[path[0]]
        self.reach.add_global(function.__globals__, path[0])
        is_followed = isinstance(value, types.ModuleType) and len(path) > 1
        return self._attribute(value, path[1:]) if is_followed else self._hash(value)

    def _imported(self, function: types.FunctionType, statement: references.Import) -> object:
        """What an import statement inside a function binds."""
        relative = statement.module.lstrip(".")
        level = len(statement.module) - len(relative)
        try:
            module = __import__(relative, function.__globals__, None, statement.names, level)
        except Exception:  # The function may never get there, or may expect it to fail.
            return _MISSING
        if statement.names:
            return [self._attribute(module, [name]) for name in statement.names]
        if module.__name__ in ("importlib", "runpy"):
            return self._doubt(f"it uses {module.__name__}, so the code that it runs is not known beforehand")
        return self._hash(module)

    @staticmethod
    def _environment_variables(function: types.FunctionType) -> dict[str, str]:
        """If the function reads the environment: the variables named by its strings, or by those of its globals."""
        bodies = list(references.nested_code(function.__code__))
        names = [name for code in bodies for name in code.co_names]
        if not {"environ", "getenv"} & set(names):
            return {}
        values = [*(each for code in bodies for each in code.co_consts), *map(function.__globals__.get, names)]
        return {name: os.environ[name] for name in values if isinstance(name, str) and name in os.environ}
