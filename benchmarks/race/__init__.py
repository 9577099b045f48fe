"""The parts of `planner.py`: the solvers, the processes that time them, the reference, and a store of the results."""
