"""Random streams, threads and the cache of compiled code."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tabular_rl import jit, streams


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (streams.uniform, stats.uniform()),
        (streams.normal, stats.norm()),
        (lambda states, index: streams.gamma(states, index, 1.0), stats.gamma(1.0)),
        (lambda states, index: streams.gamma(states, index, 7.5), stats.gamma(7.5)),
    ],
)
def test_draws_have_their_distribution(draw, distribution):
    states = streams.new_streams([0])
    assert stats.kstest([draw(states, 0) for _ in range(20_000)], distribution.cdf).pvalue > 0.001


def test_blocks_cover_the_range_in_order():
    before = jit.thread_count()
    jit.set_threads(3)
    try:
        blocks = jit.in_threads(np.arange, 10, 1e9)
    finally:
        jit.set_threads(before)
    assert len(blocks) == 3
    assert np.concatenate(blocks).tolist() == list(range(10))


@jit.kernel(cache=False)
def rotate_and_add(turns, table):
    turn = jit.take_turn(turns)
    while turn.step != jit.NO_STEP:
        for index in range(turn.first, turn.stop):
            table[1 - turn.step % 2, index] = table[turn.step % 2, index - turns.size // 2] + index
        turn = jit.next_turn(turns)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("is_impatient", [False, True])
def test_each_step_sees_the_whole_of_the_one_before(threads, is_impatient):
    before = jit.thread_count()
    jit.set_threads(threads)
    try:
        turns, table = jit.Turns.of(2000, 100, 10**6), np.zeros((2, 100))
        (turns._replace(patience=2) if is_impatient else turns).run(rotate_and_add, table)
    finally:
        jit.set_threads(before)
    np.testing.assert_array_equal(table[0], 1000 * (np.arange(100) + np.roll(np.arange(100), 50)))


def test_an_edit_to_a_callee_in_another_file_recompiles_a_cached_kernel():
    Path("caller.py").write_text(
        "from callee import inner\nfrom tabular_rl.jit import kernel\n"
        "@kernel()\ndef outer():\n    return inner()\nprint(outer())"
    )
    for number in (1, 2):
        Path("callee.py").write_text(f"from tabular_rl.jit import inline\n@inline()\ndef inner():\n    return {number}")
        assert int(subprocess.check_output([sys.executable, "-B", "caller.py"])) == number
