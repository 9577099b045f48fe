"""The linear equations of one policy's Markov chain. docs/bounds.md proves their error bounds.

- `sweeps`, `krylov` and `linear` give approximate solutions, for a caller that checks the residuals itself.
- `fundamental_matrix` gives totals and visits with error bounds. It tries `verified_iteration`, then `regenerative`,
  and last `elimination`, which uses `ordering` and `gth_factors`.
- `precise_values` and `long_run` build on it: totals in fixed point, and gains, biases and stationary distributions.
- `poisson` is the cheap way to a gain that all states share, and its bias, which it holds as a `double_double`.
"""
