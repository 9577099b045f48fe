"""The text format of the UAI inference competitions, for networks of binary variables."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tabular_rl.archive import PathLike
from tabular_rl.factor_graph.factors import MAX_ARITY
from tabular_rl.factor_graph.graph import FactorGraph

MAX_BYTES = 2**28
# From # to the end of a line, or a line whose first word is c, as in DIMACS files.
_COMMENT = re.compile(r"#.*|^[ \t]*[cC](?!\S).*", re.MULTILINE)


def _words(path: PathLike) -> list[str]:
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise ValueError(f"it has {size:,} bytes, over the limit of {MAX_BYTES:,}")
    return _COMMENT.sub("", Path(path).read_text(encoding="utf-8-sig")).split()


def _take(words: Iterator[str], count: int, what: str) -> list[str]:
    if len(taken := [word for _, word in zip(range(count), words, strict=False)]) < count:
        raise ValueError(f"it is cut off in {what}")
    return taken


def _count(words: Iterator[str], what: str) -> int:
    if not (word := _take(words, 1, what)[0]).isdecimal():
        raise ValueError(f"expected a whole number in {what}, not {word!r}")
    return int(word)


def read_uai(path: PathLike) -> FactorGraph:
    """A MARKOV or BAYES network as a graph over (0, 1) with fixed weights."""
    try:
        return _graph(iter(_words(path)))
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _graph(words: Iterator[str]) -> FactorGraph:
    if (kind := _take(words, 1, "the first line")[0]).upper() not in ("MARKOV", "BAYES"):
        raise ValueError(f"it must begin with MARKOV or BAYES, not {kind[:40]!r}")
    sizes = [_count(words, "the variables' sizes") for _ in range(_count(words, "the number of variables"))]
    if odd := [number for number, size in enumerate(sizes) if size != 2]:
        raise ValueError(f"variable {odd[0]} has {sizes[odd[0]]} values, but all must be binary")
    graph, scopes = FactorGraph(len(sizes), states=(0, 1)), []
    for factor in range(_count(words, "the number of factors")):
        scopes.append([_count(words, f"scope {factor}") for _ in range(_count(words, f"scope {factor}"))])
    for factor, scope in enumerate(scopes):
        if (size := _count(words, f"table {factor}")) != 2 ** min(len(scope), MAX_ARITY + 1):
            raise ValueError(f"table {factor} has {size} entries for {len(scope)} binary variables")
        table = np.array(_take(words, size, f"table {factor}"), dtype=np.float64)
        graph.add_potential(scope or [0], table if scope else table.repeat(2))
    if (extra := next(words, None)) is not None:
        raise ValueError(f"{extra[:40]!r} follows the last table")
    return graph


def read_uai_evidence(path: PathLike) -> dict[int, int]:
    """Values by variable, from an evidence file with one case."""
    try:
        words = _words(path)
        numbers = [_count(iter([word]), "the evidence") for word in words] or [0]
        if len(numbers) % 2 == 0 and numbers[0] == 1:  # The older form begins with the number of cases.
            numbers = numbers[1:]
        if len(numbers) != 1 + 2 * numbers[0]:
            raise ValueError(f"it announces {numbers[0]} variables, but {len(numbers) - 1} numbers follow")
        evidence: dict[int, int] = {}
        for variable, value in zip(numbers[1::2], numbers[2::2], strict=True):
            if evidence.setdefault(variable, value) != value:
                raise ValueError(f"it gives variable {variable} two values")
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return evidence
