"""What -1, 0 and 1 mean in a table of votes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabular_rl.latent.votes.reading import Cells


class Coding(NamedTuple):
    """The values that vote for each class, and the one that abstains. NaN always abstains."""

    negative: int
    positive: int
    abstain: int

    def decode(self, cells: Cells) -> sparse.csr_array:
        """(items, voters) the votes as -1 and +1. A voter who voted twice on an item casts its majority."""
        ups, downs = cells.holding[self.positive], cells.holding[self.negative]
        if isinstance(ups, np.ndarray) and isinstance(downs, np.ndarray):
            is_cast = ups | downs
            cast = np.flatnonzero(is_cast)
            first_vote = np.append(0, np.cumsum(np.count_nonzero(is_cast, axis=1)))
            signs = 2 * ups.ravel()[cast].astype(np.int32) - 1
            return sparse.csr_array((signs, cast % ups.shape[1], first_vote), ups.shape)
        return sparse.csr_array(ups - downs).sign()


CODINGS = {"signed": Coding(-1, 1, abstain=0), "binary": Coding(0, 1, abstain=-1)}
