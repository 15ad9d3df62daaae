"""Cached enumeration of action sets.

Exp3 needs every action, and for a small integer program an explicit set is the fastest oracle.
"""

from contextlib import suppress
from weakref import WeakKeyDictionary

from combband.exceptions import EnumerationLimitError, ProjectionError
from combband.sets.base import ActionSet
from combband.sets.explicit import Explicit
from combband.sets.oracle import Oracle

# Each set's enumeration, or the largest limit that it is known to exceed. Shared between runs.
_ENUMERATION_CACHE: WeakKeyDictionary[ActionSet, Explicit | int] = WeakKeyDictionary()


def get_enumeration(actions: ActionSet, limit: int) -> Explicit | None:
    """Return `actions` as an explicit set, or None if it has more than `limit` actions."""
    cached = actions if isinstance(actions, Explicit) else _ENUMERATION_CACHE.get(actions, 0)
    if isinstance(cached, int) and cached < limit:
        cached = _ENUMERATION_CACHE[actions] = _enumerate_actions(actions, limit) or limit
    return cached if isinstance(cached, Explicit) and cached.count() <= limit else None


def _enumerate_actions(actions: ActionSet, limit: int) -> Explicit | None:
    with suppress(ValueError):  # count() rejects a large set quickly, unless it enumerates
        if not isinstance(actions, Oracle) and actions.count() > limit:
            return None
    try:
        return Explicit(actions.listed(limit), actions.items)
    except EnumerationLimitError:
        return None


def select_fastest_representation(actions: ActionSet, horizon: int) -> ActionSet:
    """Enumerate a `Constrained` set if that takes under half the solver calls of one run."""
    if not isinstance(actions, Oracle) or type(actions) is Oracle:
        return actions
    from combband.sets.constrained import Constrained  # deferred, because it imports cvxpy

    if not isinstance(actions, Constrained):
        return actions
    with suppress(ProjectionError):  # enumeration needs proved optima, and a learner does not
        return get_enumeration(actions, min(actions.count_limit, horizon // 4)) or actions
    return actions
