"""The rows of any model or policy, stored where they fit and otherwise made on demand."""

from tabular_rl.model import MDP, Policy, StepMDP
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem, is_stored, problem_of, rows_of, too_large
from tabular_rl.planning.on_demand.linear import budget_for_rows
from tabular_rl.planning.on_demand.rows import MadeRows


def source_of(mdp: MDP, monitor: Monitor | None = None, *, keeps_blocks: bool = False) -> Problem | MadeRows:
    """The rows of all actions. With `keeps_blocks`, those that fit serve later passes too."""
    if is_stored(mdp):
        return problem_of(mdp)
    assert isinstance(mdp, StepMDP)
    return MadeRows(mdp, monitor or Monitor(), budget=mdp.max_memory if keeps_blocks else 0)


def chain_source_of(
    mdp: MDP, policy: Policy, monitor: Monitor | None = None, *, keeps_blocks: bool = True
) -> Problem | MadeRows:
    """The chain of a stationary policy that takes only allowed actions."""
    source = source_of(mdp)
    if isinstance(source, MadeRows):
        table = policy.actions if policy.is_deterministic else policy.probabilities
        return MadeRows(source.mdp, monitor or Monitor(), table, budget_for_rows(source.mdp) if keeps_blocks else 0)
    if source.is_chain:
        return source
    if policy.is_deterministic:
        return source.chain(rows_of(mdp, policy))
    return source.random_chain(policy.probabilities.ravel())


def stored_if_it_fits(source: Problem | MadeRows) -> Problem | MadeRows:
    """The same rows, as a stored problem if the budget holds that and a solver's work on it."""
    return source if isinstance(source, Problem) else source.stored() or source


def chain_of(mdp: MDP, policy: Policy) -> Problem:
    """`chain_source_of`, for work that needs the whole chain at once. It raises `ValueError` if that does not fit."""
    chain = stored_if_it_fits(chain_source_of(mdp, policy))
    if isinstance(chain, MadeRows):
        raise too_large(chain.mdp, "the policy's whole chain with room to work on it")
    return chain
