"""Notes what an agent reads from outside during a run: files, folders and environment variables."""

import contextlib
import contextvars
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabular_rl.bench.software import file_hash, is_installed, short_hash

Inputs = dict[str, dict[str, str]]
"""For each way of reading, the state of each thing that was read in that way."""

# Code counts through the agent's fingerprint. Python and numba read these files for their own purposes.
_CODE_ENDINGS = (".py", ".pyc", ".nbi", ".nbc")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
# These look through folders to import, to compile or to place a log, which has no bearing on what is learnt.
_HOUSEKEEPING = (
    "importlib.", "_frozen_importlib", "inspect.", "linecache.", "tempfile.", "os.makedirs", "numba.", "torch._dynamo.",
    "tabular_rl.bench.", "tabular_rl.monitor.", "tensorboard.", "stable_baselines3.common.utils.",
)  # fmt: skip
_READERS_OF_DETAILS = ("stat", "lstat", "getsize", "getmtime", "getctime")


def _kind_of(path: str) -> str:
    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else "missing"


def _details(path: str) -> str:
    return f"{os.path.getsize(path)} {os.path.getmtime(path)}" if os.path.exists(path) else "missing"


def _listing(path: str) -> str:
    try:
        return short_hash(ascii(sorted(set(os.listdir(path)) - {"__pycache__"})).encode())
    except OSError:
        return "missing"


# Each way of reading is named as a message puts it.
_CONTENT, _PRESENCE, _DETAILS, _LISTING = "read the file", "looked for", "read the size or date of", "listed the folder"
_VARIABLE, _ALL_VARIABLES = "read the environment variable", "went through"
_STATES: dict[str, Callable[[str], str]] = {
    _CONTENT: file_hash,
    _PRESENCE: _kind_of,
    _DETAILS: _details,
    _LISTING: _listing,
    _VARIABLE: lambda name: short_hash(ascii(os.environ.get(name)).encode()),
    _ALL_VARIABLES: lambda _: short_hash(ascii(sorted(os.environ)).encode()),
}


def state_of(way: str, name: str) -> str:
    """What `Inputs` would hold for something that is read at this moment."""
    return _STATES[way](name)


@dataclass
class _Notes:
    """A run's inputs so far. What the run has itself made, by absolute path, is no input."""

    inputs: Inputs = field(default_factory=dict)
    made: set[Path] = field(default_factory=set)
    first_folder: str = field(default_factory=os.getcwd)

    def add(self, way: str, name: str) -> None:
        if name not in (states := self.inputs.setdefault(way, {})):
            states[name] = state_of(way, name)

    def add_path(self, way: str, name: str) -> None:
        path = _absolute(name)
        if _is_data(path) and self.made.isdisjoint((path, *path.parents)):
            self.add(way, name if os.getcwd() == self.first_folder else str(path))

    def on_open(self, name: str, _mode: object, flags: int) -> None:
        if flags & (os.O_TRUNC | os.O_EXCL):
            self.made.add(_absolute(name))
        elif not flags & os.O_WRONLY and (os.path.isfile(name) or (_kind_of(name) == "missing" and _is_asked_for())):
            self.add_path(_CONTENT, name)

    def on_connect(self, name: str) -> None:
        self.add_path(_CONTENT, name)

    def on_listing(self, name: str) -> None:
        if _is_asked_for():
            self.add_path(_LISTING, name)

    def on_look(self, name: str, *_: object) -> None:
        if _is_asked_for():
            wants_details = all(call.rpartition(".")[2] in _READERS_OF_DETAILS for call in _library_calls())
            self.add_path(_DETAILS if wants_details else _PRESENCE, name)

    def on_test(self, name: str, *_: object) -> None:
        if _is_asked_for():
            self.add_path(_PRESENCE, name)

    def on_new_folder(self, name: str, *_: object) -> None:
        if not os.path.exists(name):
            self.made.add(path := _absolute(name))
            # Making a folder for its output if there is none must not keep a run from being reused.
            looked_for = self.inputs.get(_PRESENCE, {})
            self.inputs[_PRESENCE] = {each: state for each, state in looked_for.items() if _absolute(each) != path}

    def on_rename(self, name: str, new_name: Any, *_: object) -> None:
        self.add_path(_CONTENT, name)
        self.made.add(_absolute(os.fsdecode(new_name)))

    def on_variable(self, name: str, way: str = _VARIABLE) -> None:
        # Installed packages read, and set, many variables that differ from one process to the next.
        if _is_asked_for() and all(call.partition(".")[0] in sys.stdlib_module_names for call in _library_calls()):
            self.add(way, name)

    def on_all_variables(self, _: str) -> None:
        self.on_variable("os.environ", _ALL_VARIABLES)


_notes = contextvars.ContextVar[_Notes | None]("notes", default=None)
_AUDITED: dict[str, Callable[..., None]] = {
    "open": _Notes.on_open,
    "sqlite3.connect": _Notes.on_connect,
    "os.listdir": _Notes.on_listing,
    "os.scandir": _Notes.on_listing,
    "os.mkdir": _Notes.on_new_folder,
    "os.rename": _Notes.on_rename,
}
# Python raises no audit event for these. On Windows, the tests in `os.path` do not go through `os.stat`.
_WRAPPED: list[tuple[object, str, Callable[..., None]]] = [
    (os, "stat", _Notes.on_look),
    (os, "lstat", _Notes.on_look),
    (os, "access", _Notes.on_test),
    *((os.path, name, _Notes.on_test) for name in ("exists", "lexists", "isfile", "isdir")),
    (type(os.environ), "__getitem__", _Notes.on_variable),
    (type(os.environ), "__iter__", _Notes.on_all_variables),
]


def _absolute(name: str) -> Path:
    return Path(os.path.abspath(name))


def _is_data(path: Path) -> bool:
    is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
    is_system = any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)
    return not (path.suffix in _CODE_ENDINGS or is_metadata or is_system or is_installed(path))


@functools.cache
def _is_library_code(filename: str) -> bool:
    return filename.startswith("<frozen") or is_installed(filename)


def _library_calls() -> Iterator[str]:
    """The full names of the functions on the stack between here and the nearest code of the user's."""
    frame = inspect.currentframe()
    while frame is not None and _is_library_code(frame.f_code.co_filename):
        if frame.f_globals is not globals():
            yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        frame = frame.f_back


def _is_asked_for() -> bool:
    """Whether the present call serves the user's own code."""
    return not any(call.startswith(_HOUSEKEEPING) for call in _library_calls())


def _tell(handler: Callable[..., None], name: object = None, *details: object) -> None:
    name = "." if name is None else name
    if (notes := _notes.get()) is None or not isinstance(name, str | bytes | os.PathLike):
        return
    token = _notes.set(None)  # Taking a note reads things too, which must not start this again.
    try:
        handler(notes, os.fsdecode(name), *details)
    finally:
        _notes.reset(token)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDITED:
        _tell(_AUDITED[event], *arguments)


@functools.cache
def _listen() -> None:
    """Once in a process, since an audit hook cannot be removed."""
    sys.addaudithook(_on_audit_event)


def _telling(function: Callable[..., Any], handler: Callable[..., None], *, is_method: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        _tell(handler, *arguments[is_method:][:1] or [keywords.get("path")])
        return function(*arguments, **keywords)

    return wrapper


@contextlib.contextmanager
def inputs_read() -> Iterator[Inputs]:
    """Gives the inputs that this thread reads in the block, each as it was when first read."""
    _listen()
    notes = _Notes()
    with contextlib.ExitStack() as restore:
        for owner, name, handler in _WRAPPED:
            function = getattr(owner, name)
            restore.callback(setattr, owner, name, function)
            setattr(owner, name, _telling(function, handler, is_method=isinstance(owner, type)))
        restore.callback(_notes.reset, _notes.set(notes))
        yield notes.inputs
