"""What a fit leaves, how it applies to other votes, and its file."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabular_rl.archive import PathLike, label_from_json, label_to_json, read_archive, write_archive
from tabular_rl.arrays import Floats, Ints
from tabular_rl.checks import number, one_of
from tabular_rl.factor_graph import History
from tabular_rl.latent.votes.batches import who_was_asked
from tabular_rl.latent.votes.codings import CODINGS
from tabular_rl.latent.votes.deference import defer_to_majority
from tabular_rl.latent.votes.graph import Tables, VoteGraph, are_silent, distinct_items
from tabular_rl.latent.votes.reading import Cells
from tabular_rl.latent.votes.silence import TIE
from tabular_rl.latent.votes.voters import N_OUTCOMES, Voters

FORMAT = ("label_model", 1)


class FittedVotes(NamedTuple):
    """What is not listed here is as in `LabelModel`.

    Attributes:
        names: The voters', if they had any.
        tables: Probabilities.
        leans: (blocs,) see `Batches`.
        silent: The probability of +1 for an item without votes, where the tables cannot be trusted to give it.
        doubt: From `doubt_of`.
    """

    coding: str
    names: list[Hashable] | None
    voters: Voters
    tables: Tables
    leans: Floats
    silent: float | None
    doubt: float
    accuracies: Floats
    history: History
    converged: bool

    def probabilities_of_ones(self, cells: Cells, labels: object) -> Floats:
        """(items,) the probability of the positive class."""
        coding = CODINGS[self.coding]
        if cells.shape[0] == 0:
            return np.empty(0)
        votes, column = coding.decode(cells), self._columns(cells)
        shape = votes.shape[0], max(len(self.voters.bloc), column.max(initial=0) + 1)
        votes = sparse.csr_array((votes.data, column[votes.indices], votes.indptr), shape)
        bloc_votes = self.voters.bloc_votes(votes)
        events = self.voters.events(bloc_votes)
        known = cells.known_labels(labels, (coding.negative, coding.positive), coding.abstain)
        distinct, pattern = distinct_items(events, known)
        graph = VoteGraph(events[distinct], known[distinct], "exact", np.random.default_rng(0))
        shifts = who_was_asked(bloc_votes[distinct], self.voters.is_rule) @ self.leans
        ones = graph.posterior(self.tables, shifts)[0][pattern]
        if self.silent is not None:
            ones[are_silent(events, known)] = self.silent
        return defer_to_majority(ones, votes, self.doubt)

    def _columns(self, cells: Cells) -> Ints:
        """The number of each of the table's voters: that of the fit, or a further one if it is new."""
        n_voters, is_long = len(self.voters.bloc), cells.items is not None
        if cells.voters is None or (self.names is None and not is_long):
            if cells.shape[1] != n_voters:
                raise ValueError(f"the model was fitted on {n_voters} voters, not {cells.shape[1]}")
            return np.arange(n_voters)

        names = range(n_voters) if self.names is None else self.names
        number: dict[Hashable, int] = {name: position for position, name in enumerate(names)}
        columns = np.array([number.setdefault(name, len(number)) for name in cells.voters], dtype=np.int64)
        if len(columns) and columns.min() >= n_voters:
            raise ValueError(f"none of these voters, such as {cells.voters[0]!r}, was in the fit, as {names[0]!r} was")
        absent_rules = np.setdiff1d(np.flatnonzero(self.voters.is_rule[self.voters.bloc]), columns)
        if len(absent_rules) and not is_long:
            raise ValueError(f"there is no column for the rule {names[absent_rules[0]]!r}, whose silence is evidence")
        return columns

    def save(self, path: PathLike) -> None:
        header = {
            "coding": self.coding,
            "names": None if self.names is None else [label_to_json(name) for name in self.names],
            "parents": list(self.voters.parents.items()),
            "silent": self.silent,
            "doubt": self.doubt,
            "history": self.history,
            "converged": self.converged,
        }
        arrays = self.voters._asdict() | self.tables._asdict() | {"leans": self.leans, "accuracies": self.accuracies}
        del arrays["parents"]
        write_archive(path, *FORMAT, header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "FittedVotes":
        header, arrays = read_archive(path, *FORMAT)
        try:
            fitted = cls(
                coding=one_of("coding", header["coding"], CODINGS),
                names=None if header["names"] is None else [label_from_json(name) for name in header["names"]],
                voters=Voters(arrays["bloc"], arrays["is_rule"], arrays["is_ignored"], dict(header["parents"])),
                tables=Tables(arrays["classes"], arrays["outcomes"]),
                leans=arrays.get("leans", np.zeros(len(arrays["is_rule"]))),
                silent=None if header["silent"] is None else number("silent", header["silent"], 0, 1),
                doubt=number("doubt", header.get("doubt", TIE), TIE, 1),
                accuracies=arrays["accuracies"],
                history=header["history"],
                converged=header["converged"],
            )
            fitted._check()
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is a damaged label model ({error})") from None
        return fitted

    def _check(self) -> None:
        """Sparse matrices do not check their indices, so a file's must be."""
        bloc, is_rule, _, parents = self.voters
        blocs = np.arange(len(is_rule))
        dependent = [*parents, *(parent for own in parents.values() for parent in own)]
        if bloc.dtype.kind != "i" or not np.array_equal(np.union1d(bloc, dependent), blocs):
            raise ValueError("its voters do not match their blocs")
        if self.names is not None and len(set(self.names)) != len(bloc):
            raise ValueError("its voters do not match their names")
        if self.leans.shape != blocs.shape or not np.isfinite(self.leans).all():
            raise ValueError("its leans do not match its voters")
        shapes = (2,), (len(self.voters.is_rule_table()), N_OUTCOMES, 2)
        if tuple(table.shape for table in self.tables) != shapes or not (self.tables.flat() > 0).all():
            raise ValueError("its probabilities do not match its voters")
