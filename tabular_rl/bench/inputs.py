"""Notes the data files that an agent reads during a run, such as a file of settings or of weights."""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabular_rl.bench.software import file_hash, is_installed

# Code counts through the agent's fingerprint. Python and numba read these files for their own purposes.
_CODE_ENDINGS = (".py", ".pyc", ".nbi", ".nbc")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")


@dataclass
class _Opened:
    read: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)


_opened = contextvars.ContextVar[_Opened | None]("opened", default=None)


def _is_data(path: Path) -> bool:
    is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
    is_system = any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)
    return not (path.suffix in _CODE_ENDINGS or is_metadata or is_system or is_installed(path)) and os.path.isfile(path)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := _opened.get()) is None or isinstance(arguments[0], int):
        return
    name, flags = os.fsdecode(arguments[0]), arguments[2]
    if flags & (os.O_WRONLY | os.O_RDWR):
        opened.written.add(name)
    elif name not in opened.read and _is_data(Path(name)):
        opened.read[name] = ""  # Hashing opens the file too, which must not start this again.
        opened.read[name] = file_hash(name)


@functools.cache
def _listen() -> None:
    """Once in a process, since an audit hook cannot be removed."""
    sys.addaudithook(_on_audit_event)


@contextlib.contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Gives a dict that, after the block, holds a hash of each file that this thread read in it and did not write."""
    _listen()
    opened, hashes = _Opened(), dict[str, str]()
    token = _opened.set(opened)
    try:
        yield hashes
    finally:
        _opened.reset(token)
    hashes |= {name: digest for name, digest in opened.read.items() if name not in opened.written}
