"""The installed software that a run's numbers depend on: Python, this package and third-party distributions."""

import functools
import hashlib
import platform
import re
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import tabular_rl
from tabular_rl import agents, envs

CORE = ("gymnasium", "numpy", "numba", "scipy")
"""The distributions behind every run."""
DEEP_LEARNING = ("stable-baselines3", "sb3-contrib", "torch")

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_OWN_FOLDERS = [Path(package.__path__[0]) for package in (tabular_rl, agents, envs)]


def short_hash(content: bytes) -> str:
    """64 bits of SHA-256, which is plenty to tell edits apart."""
    return hashlib.sha256(content).hexdigest()[:16]


def file_hash(path: str | Path) -> str:
    """A hash of a file's content, or "missing"."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "missing"


def is_installed(path: str | Path) -> bool:
    """Whether a file belongs to Python, to this package or to an installed one, and so not to the user's project."""
    path = Path(path)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return any(path.is_relative_to(folder) for folder in (_STANDARD_LIBRARY, *_OWN_FOLDERS))


@functools.cache
def own_code() -> str:
    """A hash of this package's sources. The version number alone would miss an edit to a checkout."""
    sources = {path.read_text("utf-8") for folder in _OWN_FOLDERS for path in folder.rglob("*.py")}
    return short_hash("\0".join(sorted(sources)).encode())


@functools.cache
def versions() -> dict[str, str]:
    """The main version numbers, for the reader of a report."""
    found = {"tabular_rl": tabular_rl.__version__, "python": platform.python_version()}
    return found | {name: each.version for name, each in _installed([*CORE, *DEEP_LEARNING]).items()}


def _installed(names: Iterable[str]) -> dict[str, metadata.Distribution]:
    return {name: each for name in names for each in list(metadata.distributions(name=name))[:1]}


def _build_of(distribution: metadata.Distribution) -> str:
    """The version and a hash of the installer's list of files, which also shows a rebuild under the same number."""
    # Scripts, bytecode and the installer's own notes differ between two installations of one build.
    varies = re.compile(r"^\.\.|\.pyc,|\.dist-info/")
    lines = (distribution.read_text("RECORD") or "").splitlines()
    files = "\n".join(sorted(line for line in lines if not varies.search(line)))
    return f"{distribution.version} (files {short_hash(files.encode())})"


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions_behind(packages: Iterable[str]) -> set[str]:
    """The distributions that provide some top-level packages, and all that those require."""
    packages = set(packages)
    providers = metadata.packages_distributions() if packages else {}
    waiting = {_canonical(name) for package in packages for name in providers.get(package, ())}
    found: set[str] = set()
    while waiting:
        found |= waiting
        requirements = [line for each in _installed(waiting).values() for line in each.requires or ()]
        needed = (re.split(r"[^\w.-]", line)[0] for line in requirements if "extra" not in line.partition(";")[2])
        waiting = set(map(_canonical, needed)) - found
    return found


def builds(distributions: Iterable[str]) -> dict[str, str]:
    """What identifies Python, this package, and each of the distributions that is installed."""
    found = {"Python": platform.python_version(), "tabular_rl": f"{tabular_rl.__version__} (files {own_code()})"}
    return found | {name: _build_of(each) for name, each in _installed(sorted(distributions)).items()}
