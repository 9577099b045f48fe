"""Gives a run its own copy of the data that its agent reaches, so that nothing passes from one run to the next.

Classes and functions are not copied, since numba would compile them again. Instead, for the length of the run, their
variables are bound to copies.
"""

import contextlib
import contextvars
import copy
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tabular_rl.bench.fingerprint import reach_of
from tabular_rl.bench.plan import Entrant
from tabular_rl.bench.variables import Reach

_reaches = weakref.WeakKeyDictionary[Entrant, Reach]()
# Variables belong to the whole process, so the threads of a cluster's worker must take turns.
_one_run_at_a_time = threading.RLock()
_additions = contextvars.ContextVar[list[Callable[[], None]] | None]("additions", default=None)


@contextlib.contextmanager
def keeping_additions() -> Iterator[None]:
    """When the block ends, adds to the caller's lists, dicts and sets what its runs added to their copies.

    That is how a factory hands out the agents that it builds. It waits, so that no run sees another's items.
    """
    waiting: list[Callable[[], None]] = []
    token = _additions.set(waiting)
    try:
        yield
    finally:
        _additions.reset(token)
        for add in waiting:
            add()


@contextlib.contextmanager
def own_copy(agent: Entrant) -> Iterator[Entrant]:
    """The agent with copies of its settings. Within the block, the variables of its code hold copies too."""
    with _one_run_at_a_time, contextlib.ExitStack() as restore:
        if agent not in _reaches:
            _reaches[agent] = reach_of((agent.target, agent.settings))
        reach = _reaches[agent]
        # One memo for all, so that two names for an object are still two names for one object.
        memo = dict(reach.shared)
        given = [*agent.settings.values(), *getattr(agent.target, "keywords", {}).values()]
        for variable in reach.variables.values():
            given.append(original := variable.get())
            restore.callback(variable.set, original)
            variable.set(_copied(original, memo))
        restore.callback(_note_additions, given, memo)
        yield dataclasses.replace(agent, target=_copied(agent.target, memo), settings=_copied(agent.settings, memo))


def _note_additions(originals: list[Any], memo: dict[int, Any]) -> None:
    if (waiting := _additions.get()) is None:
        return
    for original in {id(each): each for each in originals}.values():
        own = memo.get(id(original), original)
        if isinstance(original, list):
            waiting.append(functools.partial(original.extend, own[len(original) :]))
        elif isinstance(original, dict):
            waiting.append(functools.partial(original.update, {key: own[key] for key in own if key not in original}))
        elif isinstance(original, set):
            waiting.append(functools.partial(original.update, own - original))


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy, in which an object that cannot be copied, such as one that holds a lock, stays itself."""
    attempt = dict(memo)  # A failure leaves half-made copies in it.
    try:
        result = copy.deepcopy(value, attempt)
    except Exception:  # An object may raise anything to say that it cannot be copied.
        memo[id(value)] = result = value
        if type(value) is dict:
            result = {key: _copied(item, memo) for key, item in value.items()}
        elif type(value) in (list, tuple):
            result = type(value)(_copied(item, memo) for item in value)
        elif type(value) is functools.partial:
            result = functools.partial(value.func, *_copied(value.args, memo), **_copied(value.keywords, memo))
        memo[id(value)] = result
    else:
        memo.update(attempt)
    return result
