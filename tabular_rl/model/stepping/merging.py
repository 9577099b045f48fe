"""The kernels that step a run of states, check each outcome, and merge those that are equal."""

from typing import NamedTuple, Self

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.jit import inline, kernel
from tabular_rl.model.building.pair_rules import is_fair_bet
from tabular_rl.model.stepping.calling import RAISED, Address, call
from tabular_rl.model.stepping.events import EventRows, event_row
from tabular_rl.model.stepping.program import NO_FAULT, NO_TARGET

# 2**64 over the golden ratio: multiplying by it spreads evenly spaced keys over a hash table (Knuth's method).
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_HIGH_HALF = np.uint64(32)
_ONE = np.uint64(1)


class MergedRows(NamedTuple):
    """The planner's rows, one for each state and action, in which a successor occurs only once.

    Attributes:
        start: Row `r` has the entries `start[r]` to `start[r + 1]`.
        successor: The next state of each entry.
        probability: The probability of each entry.
        ending: Each row's probability of ending the episode. A terminal state's allowed rows end it at once.
        reward: Each row's expected reward; -inf where it is forbidden.
    """

    start: Ints
    successor: Ints
    probability: Floats
    ending: Floats
    reward: Floats

    @classmethod
    def reserved(cls, n_rows: int, n_entries: int) -> Self:
        """Room for rows. Pages that are never written take no memory."""
        start, successor = np.zeros(n_rows + 1, dtype=np.int32), np.empty(n_entries, dtype=np.int32)
        return cls(start, successor, np.empty(n_entries), np.zeros(n_rows), np.empty(n_rows))


class Source(NamedTuple):
    """What the kernels step: the address of a model's loop over events, and the whole model's two masks."""

    address: Address
    action_mask: Bools
    terminal: Bools


class Workspace(NamedTuple):
    """One row's outcomes as they come, and a hash table for merging them. It is small enough to stay in the cache.

    Attributes:
        target: Each event's next state, as `NO_TARGET` describes.
        reward: Each event's reward.
        cell_entry: The entry in each cell of the table.
        cell_row: The row that last used each cell, so that the table never needs clearing.
        no_rewards: An empty array, for merging whatever the rewards.
    """

    target: Ints
    reward: Floats
    cell_entry: Ints
    cell_row: Ints
    no_rewards: Ints

    @classmethod
    def of(cls, n_events: int) -> Self:
        cells = 2 << n_events.bit_length()  # A power of two, and at most half full.
        table = np.empty(cells, np.int64), np.full(cells, -1)
        return cls(np.empty(n_events, np.int32), np.empty(n_events), *table, np.empty(0, np.uint64))


class Findings(NamedTuple):
    """What `merge_rows` saw.

    Attributes:
        faulty_row: The row at which it stopped, or `NO_FAULT`.
        is_events_fault: Whether the fault is in that row's probabilities.
        most_merged: The most additions behind the probabilities of any row.
        has_endings: Whether an outcome ends the episode other than by entering a terminal state.
    """

    faulty_row: int
    is_events_fault: bool
    most_merged: int
    has_endings: bool


@inline(reorder=True)
def _expected_reward(probability: Floats, reward: Floats) -> tuple[float, bool]:
    """The mean of a row's rewards by the rules of `MDP`, and whether they are all 0."""
    mean = size = 0.0
    differing = 0
    for index in range(np.uint64(len(probability))):
        mean += probability[index] * reward[index]
        size += abs(probability[index] * reward[index])
        differing += reward[index] != reward[0]
    if differing == 0:
        return reward[0], reward[0] == 0
    return 0.0 if is_fair_bet(mean, size, len(probability)) else mean, False


@inline()
def _merge_runs(probability: Floats, target: Ints, successor: Ints, mass: Floats) -> tuple[int, int, bool]:
    """Writes one entry for each run of equal targets.

    Returns their number, the lowest target, and whether they only rise or only fall, and so are all different.
    """
    count = np.uint64(0)
    rises = 0
    current = lowest = target[0]
    total = 0.0
    for index in range(np.uint64(len(probability))):
        if target[index] != current:
            successor[count], mass[count] = current, total
            count += _ONE
            rises += target[index] > current
            current, total = target[index], 0.0
            lowest = min(lowest, current)
        total += probability[index]
    successor[count], mass[count] = current, total
    return np.int64(count) + 1, lowest, rises == 0 or rises == np.int64(count)  # type: ignore[return-value]


@inline()
def _split_endings(successor: Ints, mass: Floats, terminal: Bools) -> tuple[int, float]:
    """Removes the entries that end the episode, unless they enter a terminal state. Returns the count and their sum."""
    count, ending = 0, 0.0
    for entry in range(len(successor)):
        target = successor[entry]
        if target < 0 and not terminal[~target]:
            ending += mass[entry]
        else:
            successor[count], mass[count] = max(target, ~target), mass[entry]
            count += 1
    return count, ending


@inline()
def _merge_repeats(successor: Ints, mass: Floats, reward_bits: Ints, row: int, work: Workspace) -> int:
    """Merges entries with the same successor and, if they have rewards, the same reward. Returns how many are left."""
    last_cell = np.uint64(len(work.cell_row) - 1)
    has_rewards = len(reward_bits) > 0
    count = np.uint64(0)
    for entry in range(np.uint64(len(successor))):
        key = np.uint64(np.uint32(successor[entry]))
        if has_rewards:
            key ^= reward_bits[entry] ^ (reward_bits[entry] >> _HIGH_HALF)
        cell = ((key * _SPREAD) >> _HIGH_HALF) & last_cell
        while work.cell_row[cell] == row:
            other = np.uint64(work.cell_entry[cell])
            if successor[other] == successor[entry] and (not has_rewards or reward_bits[other] == reward_bits[entry]):
                mass[other] += mass[entry]
                break
            cell = (cell + _ONE) & last_cell
        else:
            work.cell_row[cell], work.cell_entry[cell] = row, count
            successor[count], mass[count] = successor[entry], mass[entry]
            if has_rewards:
                reward_bits[count] = reward_bits[entry]
            count += _ONE
    return np.int64(count)  # type: ignore[return-value]


@kernel()
def merge_rows(
    first: int,
    stop: int,
    actions: Ints,
    source: Source,
    events: EventRows,
    work: Workspace,
    rows: MergedRows,
    infers_terminal: bool,
) -> tuple[int, bool, int, bool]:
    """Fills `rows` for the states `first` to `stop`, and returns the `Findings`.

    It notes in the source's masks the actions that pay -inf and, if it `infers_terminal`, the states that do nothing.
    """
    width = 1 if len(actions) else source.action_mask.shape[1]
    count = most_merged = 0
    has_endings = False
    for state in range(first, stop):
        first_row = (state - first) * width
        n_allowed = n_idle = 0
        for row in range(first_row, first_row + width):
            action = actions[state - first] if len(actions) else row - first_row
            rows.start[row + 1], rows.ending[row], rows.reward[row] = count, 0.0, -np.inf
            if not source.action_mask[state, action]:
                continue
            if source.terminal[state]:
                rows.ending[row], rows.reward[row] = 1.0, 0.0
                continue

            given = event_row(events, state, action)
            begin, end = events.start[given], events.start[given + 1]
            if begin == end:
                return row, True, 0, False
            probability = events.probability[begin:end]
            arguments = (state, action, end - begin, events.event[begin:], work.target, work.reward)
            if call(source.address, arguments) == RAISED:
                return row, False, 0, False
            reward, is_unpaid = _expected_reward(probability, work.reward)
            if reward == -np.inf:
                source.action_mask[state, action] = False
                continue

            successor, mass = rows.successor[count:], rows.probability[count:]
            length, lowest, is_monotone = _merge_runs(probability, work.target, successor, mass)
            if not events.is_valid[given] or lowest == NO_TARGET or not reward < np.inf:
                return row, not events.is_valid[given], 0, False
            n_allowed += 1
            n_idle += is_unpaid and _stays(state, successor[:length])
            if lowest < 0:
                length, rows.ending[row] = _split_endings(successor[:length], mass, source.terminal)
                has_endings |= rows.ending[row] > 0
            if lowest < 0 or not is_monotone:
                length = _merge_repeats(successor[:length], mass, work.no_rewards, row, work)
            most_merged = max(most_merged, end - begin - length)
            count += length
            rows.start[row + 1], rows.reward[row] = count, reward

        if infers_terminal and n_idle == n_allowed > 0:
            source.terminal[state] = True
            count = rows.start[first_row]
            for row in range(first_row, first_row + width):
                rows.start[row + 1], rows.ending[row] = count, source.action_mask[state, row - first_row]
    return NO_FAULT, False, most_merged, has_endings


@inline()
def _stays(state: int, targets: Ints) -> bool:
    moves = 0
    for target in targets:
        moves += target != state and target != ~state
    return moves == 0


@kernel()
def list_outcomes(
    first: int, stop: int, source: Source, events: EventRows, work: Workspace, rows: MergedRows, reward_bits: Ints
) -> None:
    """As `merge_rows`, for a validated model, but keeps the rewards and episode ends of outcomes apart.

    It fills only `start`, `probability` and, with targets, `successor`. Rewards are written as their 64 bits.
    """
    n_actions = source.action_mask.shape[1]
    reward = reward_bits.view(np.float64)
    count = 0
    for row in range((stop - first) * n_actions):
        state, action = first + row // n_actions, row % n_actions
        if source.action_mask[state, action] and not source.terminal[state]:
            given = event_row(events, state, action)
            begin, length = events.start[given], events.start[given + 1] - events.start[given]
            target, mass = rows.successor[count : count + length], rows.probability[count:]
            call(source.address, (state, action, length, events.event[begin:], target, reward[count:]))
            for entry in range(length):
                mass[entry] = events.probability[begin + entry]
                reward[count + entry] += 0.0  # Turns -0.0 into 0.0, whose bits differ.
                if target[entry] < 0 and source.terminal[~target[entry]]:
                    target[entry] = ~target[entry]
            count += _merge_repeats(target, mass, reward_bits[count:], row, work)
        rows.start[row + 1] = count
