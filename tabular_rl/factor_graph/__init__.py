"""Log-linear models of binary variables: Gibbs sampling, exact inference and stochastic maximum likelihood.

Start at `graph.py`, whose `FactorGraph` hands its work to four subpackages. Each uses only those above it:

- `structure`: variables, factors and weights, and the flat tables that the others read.
- `sampling`: Gibbs chains, and checks that they have mixed.
- `exact`: variable elimination.
- `fitting`: stochastic maximum likelihood, with each phase either sampled or summed.

Another model is fitted by giving `ascend` a `Likelihood`. If part of it is a `FactorGraph`, it can run `Chains` on that
graph's `blankets`, or an `Elimination` on its `tables`.
"""

from tabular_rl.factor_graph.exact.elimination import Elimination
from tabular_rl.factor_graph.exact.ordering import TooWideError
from tabular_rl.factor_graph.fitting.settings import Settings
from tabular_rl.factor_graph.fitting.sml import History, Likelihood, ascend
from tabular_rl.factor_graph.graph import METHODS, FactorGraph, Seed
from tabular_rl.factor_graph.metrics import classification_metrics, classifies
from tabular_rl.factor_graph.sampling.chains import Chains
from tabular_rl.factor_graph.sampling.diagnostics import Marginals, NotMixedError, NotMixedWarning
from tabular_rl.factor_graph.structure.variables import UNKNOWN
from tabular_rl.factor_graph.uai import read_uai, read_uai_evidence

__all__ = [  # noqa: RUF022
    # For users.
    "FactorGraph",
    "Marginals",
    "NotMixedError",
    "NotMixedWarning",
    "Settings",
    "TooWideError",
    "classification_metrics",
    "classifies",
    "read_uai",
    "read_uai_evidence",
    # For other models: fitting.
    "METHODS",
    "Elimination",
    "History",
    "Likelihood",
    "Seed",
    "ascend",
    # For other models: sampling.
    "UNKNOWN",
    "Chains",
]
