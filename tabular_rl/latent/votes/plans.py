"""Signs that a plan decides who is asked, as where a third worker breaks ties, or two verify what one has found."""

import numpy as np

from tabular_rl.arrays import Bools
from tabular_rl.latent.votes.reading import Cells

# A quota holds on this share of the items. Chance seldom keeps so many to two counts.
_NEARLY_ALL = 0.99
# A pool leaves over this share of its members unasked on a usual item. Rules that exclude each other fill less.
_LEAST_IDLE = 0.3
# The first votes call a voter in if they explain this share of the variance of its abstaining. Rules seldom do.
_EXPLAINED = 0.3
# If 0 were a class, it would hardly be given on this many items where all the other voters agree, for either value.
_LEAST_SETTLED = 10


def may_be_planned(cells: Cells, abstain: int) -> bool:
    """Whether, if this value abstains, the table looks like that of a crowd that is asked by a plan."""
    negative = -1 - abstain
    is_pool = cells.shape[1] > 2 and _share_at_quota(cells, abstain) >= max(
        _NEARLY_ALL, _share_at_quota(cells, negative)
    )
    return is_pool or _are_called_in(cells, negative, abstain)


def zeros_follow_agreement(cells: Cells) -> bool:
    """Whether several voters give only -1 and 1, and the others give 0 just where those agree, as tie-breakers do."""
    first = np.flatnonzero(~_uses(cells, 0))
    ups, downs = (cells.holding[value][:, first].sum(axis=1) == len(first) for value in (1, -1))
    is_settled = cells.holding[0].sum(axis=1) == cells.shape[1] - len(first)
    return bool(len(first) > 1 and min(ups.sum(), downs.sum()) >= _LEAST_SETTLED and (is_settled == ups | downs).all())


def _are_called_in(cells: Cells, negative: int, abstain: int) -> bool:
    """Whether the votes of those who never abstain foretell where most of the others do."""
    uses_both, abstains = _uses(cells, 1) & _uses(cells, negative), _uses(cells, abstain)
    first, later = np.flatnonzero(uses_both & ~abstains), np.flatnonzero(uses_both & abstains)
    if not len(first) or not len(later):
        return False
    ones, absences = cells.holding[1][:, first].sum(axis=1), cells.holding[abstain][:, later] > 0
    rates, explained = absences.mean(axis=0), np.zeros(len(later))
    for count in np.unique(ones):
        items = np.flatnonzero(ones == count)
        explained += len(items) / len(ones) * (absences[items].mean(axis=0) - rates) ** 2
    return bool(np.mean(explained > _EXPLAINED * rates * (1 - rates)) > 0.5)


def _share_at_quota(cells: Cells, value: int) -> float:
    """Of items that hold this value one of its two commonest numbers of times, if that could be a quota."""
    items = np.bincount(cells.holding[value].sum(axis=1))
    could_abstain = _LEAST_IDLE <= items.argmax() / cells.shape[1] < 1
    return float(np.sort(items)[-2:].sum() / items.sum()) if could_abstain else 0.0


def _uses(cells: Cells, value: int) -> Bools:
    """(voters,) which ever give this value."""
    return np.asarray(cells.holding[value].sum(axis=0) > 0)
