"""The kinds of model in the planner's benchmarks. Those of `planner.py` are written from published descriptions.

`tuned.KINDS` and `unseen.KINDS` map a title to a function that builds `models.Arrays`, at full size or at a given
scale. The planner's heuristics are chosen with the first set in view, and never with the second. An unseen kind that is
tuned on moves to the first set, and a new kind takes its place.
"""
