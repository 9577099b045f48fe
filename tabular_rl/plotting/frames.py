"""What `env.render()` shows: the states as cells, by number if there is no grid, and where the agent is.

States with components are laid out by the last two, and only those that share the agent's other components are shown.
"""

import math
from functools import cached_property

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.model import MDP, Components, StepMDP

# The kinds of cell, with the letter and the colour of each.
_WALL, _FLOOR, _START, _GOAL, _HOLE, _END, _AGENT = range(7)
_LETTERS = np.array(list("#.SGHE@"))
_COLOURS = np.array(
    [(59, 59, 68), (238, 236, 228), (200, 218, 240), (94, 178, 110), (214, 96, 86), (150, 150, 150), (36, 92, 200)],
    np.uint8,
)
_LINE_COLOUR = (180, 180, 180)

# Up to this many states without a grid are shown in one row, and more in a square.
_LONGEST_ROW = 12
# The rows and columns that fit a terminal. They are odd, so that the agent can be in the middle.
_TEXT_WINDOW = np.array([31, 79])

# Sizes in pixels. A board is longer than `_USUAL_SIDE` only where its cells would otherwise get less than a pixel.
_USUAL_SIDE = 640
_LONGEST_SIDE = 1024
_LARGEST_CELL = 48
_SMALLEST_LINED_CELL = 8
_CAPTION_HEIGHT = 24
_CAPTION_WIDTH = 224
_LETTER_WIDTH = 7
# Video codecs want sides that divide by this.
_VIDEO_BLOCK = 16
# More letters than the widest frame shows would only take time to draw.
_LONGEST_CAPTION = 200


class Frames:
    """Draws a model with the agent in any of its states."""

    def __init__(self, mdp: MDP) -> None:
        self._labels = mdp.state_labels
        self._positions, shape = _arrangement(mdp)
        self._shape = shape
        self._kinds = _kinds(mdp).reshape(-1, len(self._positions))
        self._show(0)

    def _show(self, board: int) -> None:
        self._board = board
        self._cells = np.full(self._shape, _WALL)
        self._cells[*self._positions.T] = self._kinds[board]
        vars(self).pop("_background", None)

    def _position(self, state: int) -> Ints:
        """The row and column of a state, whose board becomes the one that is shown."""
        board, place = divmod(state, len(self._positions))
        if board != self._board:
            self._show(board)
        return np.asarray(self._positions[place])

    def text(self, state: int) -> str:
        """A letter for each cell. A large grid is cut to a window around the agent."""
        position = self._position(state)
        last_corner = np.maximum(self._cells.shape - _TEXT_WINDOW, 0)
        corner = np.clip(position - _TEXT_WINDOW // 2, 0, last_corner)
        top, left = corner
        bottom, right = corner + _TEXT_WINDOW
        window = self._cells[top:bottom, left:right].copy()
        window[*(position - corner)] = _AGENT
        lines = ["".join(row) for row in _LETTERS[window]]
        return "\n".join([*lines, self._caption(state), ""])

    def pixels(self, state: int) -> Ints:
        """(height, width, 3) bytes."""
        from PIL import Image, ImageDraw

        y, x = (self._position(state) + 0.5) * self._cell_size
        image = Image.fromarray(self._background)
        pen = ImageDraw.Draw(image)
        radius = max(3.0, self._cell_size * 0.35)
        pen.circle((x, y), radius, fill=tuple(_COLOURS[_AGENT].tolist()))
        caption = self._caption(state)[:_LONGEST_CAPTION]
        pen.text((4, image.height - _CAPTION_HEIGHT + 4), caption, fill="black", font_size=13)
        return np.array(image)

    def _caption(self, state: int) -> str:
        if isinstance(self._labels, Components):
            return f"state {state}: {self._labels.text(state)}"
        label = self._labels[state]
        return f"state {state}" if label == state else f"state {state}: {label!r}"

    @property
    def _caption_width(self) -> int:
        if not isinstance(self._labels, Components):
            return _CAPTION_WIDTH
        longest = self._caption(len(self._labels) - 1)
        return min(max(_CAPTION_WIDTH, _LETTER_WIDTH * len(longest)), _LONGEST_SIDE)

    @cached_property
    def _cell_size(self) -> float:
        """In pixels: a whole number, unless the grid is so large that a cell gets less than one."""
        side: int = max(self._cells.shape)
        if side <= _USUAL_SIDE:
            return min(_LARGEST_CELL, _USUAL_SIDE // side)
        return min(1.0, _LONGEST_SIDE / side)

    @cached_property
    def _background(self) -> Ints:
        """The board without the agent, and white space for the caption."""
        size = self._cell_size
        height, width = (max(1, int(count * size)) for count in self._cells.shape)
        rows = (np.arange(height) / size).astype(int)
        columns = (np.arange(width) / size).astype(int)
        board = _COLOURS[self._cells[np.ix_(rows, columns)]]
        if size >= _SMALLEST_LINED_CELL:
            board[:: int(size)] = _LINE_COLOUR
            board[:, :: int(size)] = _LINE_COLOUR
        below = _in_whole_blocks(height + _CAPTION_HEIGHT) - height
        beside = _in_whole_blocks(max(width, self._caption_width)) - width
        return np.pad(board, ((0, below), (0, beside), (0, 0)), constant_values=255)


def entry_rewards(mdp: MDP) -> Floats:
    """(S,) the most that a step into each state pays; -inf where none leads."""
    table = mdp.outcome_table()
    is_real_step = ~mdp.terminal[table.state]
    payments = np.full(mdp.n_states, -np.inf)
    np.maximum.at(payments, table.next_state[is_real_step], table.reward[is_real_step])
    return payments


def _arrangement(mdp: MDP) -> tuple[Ints, tuple[int, int]]:
    """The row and column of each state of a board, and the numbers of rows and columns."""
    if mdp.grid is not None:
        return mdp.grid.positions, mdp.grid.shape
    labels = mdp.state_labels
    if isinstance(labels, Components) and len(labels.shape) > 1:
        shape = labels.shape[-2], labels.shape[-1]
        return np.indices(shape).reshape(2, -1).T, shape
    n_columns = mdp.n_states if mdp.n_states <= _LONGEST_ROW else math.ceil(math.sqrt(mdp.n_states))
    positions = np.column_stack(np.divmod(np.arange(mdp.n_states), n_columns))
    return positions, (math.ceil(mdp.n_states / n_columns), n_columns)


def _kinds(mdp: MDP) -> Ints:
    """A terminal state is a goal, unless a better one exists or entering it pays less than a usual step."""
    kinds = np.where(mdp.initial == 1, _START, _FLOOR)
    if isinstance(mdp, StepMDP) or isinstance(mdp.state_labels, Components):
        # Telling goals from holes would take every outcome.
        kinds[mdp.terminal] = _END
    elif mdp.terminal.any():
        payments = entry_rewards(mdp)[mdp.terminal]
        is_goal = payments >= max(payments.max(), np.median(mdp.rewards))
        kinds[mdp.terminal] = np.where(is_goal, _GOAL, _HOLE)
    return kinds


def _in_whole_blocks(pixels: int) -> int:
    return math.ceil(pixels / _VIDEO_BLOCK) * _VIDEO_BLOCK
