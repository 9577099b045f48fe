"""The `Approximation` of a model whose rows are made on demand. It holds three (S,) arrays and no row."""

import numpy as np

from tabular_rl.planning.core.answer import Start
from tabular_rl.planning.core.bellman import advantages
from tabular_rl.planning.discounted.approximation import Approximation, Residuals
from tabular_rl.planning.discounted.estimate import improve_block
from tabular_rl.planning.on_demand.linear import budget_for_rows
from tabular_rl.planning.on_demand.rows import MadeRows


class OnDemandEstimate(Approximation):
    """Each improvement is a pass over all actions, since eliminating any would take a number for each."""

    def __init__(self, source: MadeRows, discount: float, start: Start) -> None:
        super().__init__(source.n_states, discount, source.can_end)
        self.source = source
        self.rows = source.rows_of(source.mdp.action_mask.argmax(axis=1)) if start.rows is None else start.rows.copy()
        self.residual = np.zeros(source.n_states)
        self.largest_residual = 0.0
        if start.values is not None:
            self.add(start.values)

    def improve(self, least_gain: float = 0.0) -> Residuals:
        return self._combined(
            part
            for block in self.source.blocks()
            for part in improve_block(block, self.values, self.discount, self.rows, self.residual, least_gain)
        )

    def follow(self) -> Residuals:
        """Updates the residuals and leaves the policy as it is. It proves nothing."""
        self.residual, _ = advantages(self.source.chain(self.rows, budget=0), self.values, self.discount)
        return self.policy_residuals()

    def unpaid_chain(self) -> MadeRows:
        return self.source.chain(self.rows, budget_for_rows(self.source.mdp)).unpaid()
