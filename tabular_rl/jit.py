"""How kernels are compiled, cached and threaded."""

import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# Handing a block to another thread costs about as much as this many multiply-adds.
_WORK_PER_THREAD = 150_000
_threads: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined, unused-ignore]
IS_INTERPRETED: bool = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined, unused-ignore]
"""Whether `NUMBA_DISABLE_JIT=1` is set, so that kernels run as plain Python."""


def _options(allocates: bool, reorder: bool) -> dict[str, Any]:
    # Full fastmath would make isnan and comparisons with inf false.
    return {"error_model": "numpy", "_nrt": allocates, "fastmath": {"reassoc", "contract"} if reorder else False}


def _visible(function: Callable[..., Any]) -> list[Any]:
    return [*function.__globals__.values(), *(cell.cell_contents for cell in function.__closure__ or ())]


def _source_files(function: Callable[..., Any]) -> frozenset[str]:
    """The function's own file and those of all compiled code that it can call."""
    inherited = (getattr(value, "source_files", ()) for value in _visible(function) if callable(value))
    return frozenset({__file__, function.__code__.co_filename}).union(*inherited)


def track_source(compiled: T, function: Callable[..., Any]) -> T:
    """Makes an edit to `function`, or to what it calls, recompile every kernel that uses `compiled`."""
    compiled.source_files = _source_files(function)  # type: ignore[attr-defined]
    return compiled


@functools.cache
def _digest(files: frozenset[str]) -> str:
    return hashlib.sha256(b"".join(sorted(Path(name).read_bytes() for name in files))).hexdigest()[:12]


def kernel(*, allocates: bool = False, reorder: bool = False, cache: bool = True) -> Callable[[F], F]:
    """Compiles a function on first use, releasing the GIL while it runs. There are no bounds checks.

    Args:
        allocates: Whether it creates arrays. If not, reference counting is left out, which speeds up tight loops.
        reorder: Whether sums may be reassociated and fused, so that they vectorise.
        cache: Whether to keep the machine code on disk, where there is a writable folder for it. Never pass such a
            kernel a class from outside this package: numba would import that class whenever it reads the cache.
    """

    def compile_lazily(function: F) -> F:
        if IS_INTERPRETED:
            # Machine code lets integers wrap around and floats overflow without a warning, and kernels rely on that.
            return track_source(np.errstate(all="ignore")(function), function)
        files = _source_files(function)
        if cache:
            # Numba only notices edits to the function's own file; the digest covers its callees.
            # Closures of one function also need names of their own, or their cached machine code could be confused.
            captured = (cell.cell_contents for cell in function.__closure__ or ())
            marks = (str(getattr(value, "__name__", value)) for value in captured)
            function.__qualname__ = "_".join([function.__qualname__, *marks, _digest(files)])
        compiled = numba.njit(nogil=True, **_options(allocates, reorder))(function)
        compiled.source_files = files
        if cache:
            with contextlib.suppress(RuntimeError):  # No writable cache folder.
                compiled.enable_caching()
        return cast(F, compiled)

    return compile_lazily


def inline(*, reorder: bool = False) -> Callable[[F], F]:
    """Lets kernels call, and inline, a function that stays plain Python for everyone else. It cannot allocate.

    The function gains the attribute `inline_options`, with which numba compiles it.
    """

    def register(function: F) -> F:
        options = {"forceinline": True, **_options(False, reorder)}
        function.inline_options = options  # type: ignore[attr-defined]
        return cast(F, track_source(register_jitable(**options)(function), function))

    return register


def prefetch(array: Any, index: Any) -> None:
    """In a kernel, starts loading `array[index]` into the cache. Any index is harmless. As Python, it does nothing."""


@overload(prefetch, jit_options={"forceinline": True, **_options(False, False)})  # type: ignore[untyped-decorator]
def _compiled_prefetch(array: Any, index: Any) -> Any:
    def call(array: Any, index: Any) -> None:
        _prefetch_instruction(array, index)

    return call


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_instruction(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [context.cast(builder, arguments[1], index, numba.intp)])
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        builder.call(function, [builder.bitcast(address, pointer), word(0), word(3), word(1)])

    return numba.void(array, index), generate


def thread_count() -> int:
    return _threads


def set_threads(count: int) -> None:
    """Sets how many threads one call may use. The default is `NUMBA_NUM_THREADS`, else one for each core."""
    global _threads
    _threads = max(1, count)
    _pool.cache_clear()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _threads - 1), thread_name_prefix="tabular_rl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pool but not its threads.


def is_worth_threads(work: float) -> bool:
    """Whether `in_threads` would split a job of this many multiply-adds."""
    return _threads > 1 and work >= 2 * _WORK_PER_THREAD


def in_threads(block: Callable[..., T], size: int, work: float, *arguments: Any) -> list[T]:
    """Calls `block(first, stop, *arguments)` on blocks that cover `range(size)`, and returns the results in order.

    `work` estimates the multiply-adds in all; small jobs stay on the calling thread. The blocks depend on the number
    of threads, so combine their results only in ways that do not.
    """
    if size < 2 or not is_worth_threads(work):
        return [block(0, size, *arguments)]
    count = int(min(_threads, size, work // _WORK_PER_THREAD))
    own, *others = itertools.pairwise(size * index // count for index in range(count + 1))
    futures = [_pool().submit(block, *edges, *arguments) for edges in others]
    return [block(*own, *arguments), *(future.result() for future in futures)]
