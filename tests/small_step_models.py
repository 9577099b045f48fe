"""Small models from step functions, which the tests of environments and grades play."""

import functools

from tabular_rl import from_step

DEMAND = (0.3, 0.4, 0.2, 0.1)


def sell(stock, order, demand):
    fresh, old = stock
    left = max(fresh - max(demand - old, 0), 0)
    return (order, left), -1.0 * order - 5 * max(demand - fresh - old, 0)


def has_room(stock, order):
    return stock.fresh + order <= 4


def walk(place, move, gust):
    """The far corner is terminal, and a gust on the top edge ends the episode at a cost."""
    x, y = place
    if gust == 1 and y == 3 and x == 1:
        return (x, y), -4.0, True
    if gust == 2:
        return (x, y), -1.5, False
    if move == 0:
        return (min(x + 1, 3), y), -1.0, False
    if move == 1:
        return (x, min(y + 1, 3)), -1.0 - 0.1 * x, False
    return (max(x - 1, 0), y), -0.5, False


@functools.cache
def shop(**options):
    """It never ends, and forbids some orders."""
    return from_step(sell, {"fresh": 4, "old": 4}, 4, DEMAND, action_mask=has_room, discount=0.9, **options)


@functools.cache
def field(**options):
    """It is undiscounted, and some policies never end."""
    return from_step(walk, {"x": 4, "y": 4}, 3, (0.7, 0.1, 0.2), terminal=[(3, 3)], initial=(0, 0), **options)
