"""Validation of a user's subclass of `ActionSet`: its attributes, and each action it returns."""

from abc import ABCMeta
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from inspect import getattr_static, isfunction, signature
from numbers import Integral
from typing import Any

import numpy as np

from combband._utils.validation import validate_count
from combband.io.dataframes import align_vector
from combband.sets.oracle_validation import (
    OracleHistory,
    find_constant_items,
    generate_probe_losses,
    validate_action,
)

_CHECKED_METHODS = "best_action", "exact_best", "find_best_free_action", "sample"
_MAX_QUERY_COUNT = 1024  # to confirm `free`; enough for any hull that the general method accepts
# The set whose method is running. Its calls to its own methods, or to super(), are not checked.
_ACTIVE_SET: ContextVar[Any] = ContextVar("active_set", default=None)


class CheckedActionSetMeta(ABCMeta):
    """Checks the oracle methods that are defined outside this package. Others cost nothing."""

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cls._has_checked_methods = False
        for name in _CHECKED_METHODS:
            method = getattr_static(cls, name)
            if isfunction(method) and not str(method.__module__).startswith("combband."):
                setattr(cls, name, _wrap_method(method, name))
                cls._has_checked_methods = True

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        actions = super().__call__(*args, **kwargs)
        if cls._has_checked_methods:
            _validate_attributes(actions)
            vars(actions)["_oracle_history"] = OracleHistory(actions.d)
            _probe_oracle(actions)
        return actions

    @property
    def __signature__(cls) -> Any:
        """The constructor's signature, which `__call__` would otherwise hide from `help`."""
        constructor = signature(cls.__init__)  # type: ignore[misc]
        return constructor.replace(parameters=list(constructor.parameters.values())[1:])


def _wrap_method(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def call_and_check(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _ACTIVE_SET.get() is self or "_oracle_history" not in vars(self):
            return method(self, *args, **kwargs)
        argument = next(iter((*args, *kwargs.values())))
        if name == "best_action":  # the method and the check must read the same order
            argument = align_vector(argument, self.items, "The loss")
            args, kwargs = (
                ((argument, *args[1:]), kwargs)
                if args
                else ((), kwargs | {next(iter(kwargs)): argument})
            )
        # A copy, as the method may overwrite its argument.
        loss = (
            None
            if name == "sample"
            else np.array(argument, object if name == "exact_best" else float)
        )
        with _ACTIVE_SET.set(self):
            result = method(self, *args, **kwargs)
        return _check_result(self, name, loss, result)

    return call_and_check


def _check_result(actions: Any, name: str, loss: Any, result: Any) -> Any:
    """Return the result of the method `name` as an array, or raise ValueError."""
    label, has_all_items = f"{type(actions).__name__}.{name}", name == "best_action"
    if has_all_items:
        result = align_vector(result, actions.items, f"The result of {label}")
    values = validate_action(result, actions.d if has_all_items else len(actions.free), label)
    action = actions.insert_fixed_items(values[actions.free] if has_all_items else values)
    if has_all_items and (action != values).any():
        i = np.argmax(action != values)
        raise ValueError(
            f"{label} returned {values[i]:.0f} at index {i}, but that index is not in free, and "
            f"fixed[{i}] is {action[i]:.0f}."
        )
    if action.sum() > actions.m:
        raise ValueError(f"{label} returned {action.sum():.0f} ones, but m is {actions.m}.")
    if loss is not None:
        full_loss = np.zeros(actions.d, loss.dtype)
        full_loss[slice(None) if has_all_items else actions.free] = loss
        exact_loss = full_loss.tolist() if name == "exact_best" else []
        if exact_loss:
            full_loss = (full_loss / (max(map(abs, exact_loss)) or 1)).astype(float)
        actions._oracle_history.check_result(full_loss, action, label, exact_loss)
    return values if has_all_items else values.astype(np.uint8)


def _validate_attributes(actions: Any) -> None:
    name = type(actions).__name__
    for attribute in "d", "m", "items", "free", "fixed":
        if not hasattr(actions, attribute):
            raise ValueError(f"{name}.__init__ must set the attribute {attribute}.")
    if not isinstance(actions.d, Integral) or not isinstance(actions.m, Integral):
        raise ValueError(f"{name}.d and m must be integers, got {actions.d!r} and {actions.m!r}.")
    d, free = validate_count(int(actions.d), f"{name}.d"), np.asarray(actions.free)
    if len(actions.items) != d:
        raise ValueError(f"{name}.items must label all d={d} items, got {len(actions.items)}.")
    is_index_vector = free.ndim == 1 and (free.dtype.kind in "iu" or not free.size)
    if not is_index_vector or (np.diff(free.astype(np.intp), prepend=-1, append=d) <= 0).any():
        raise ValueError(
            f"{name}.free must hold increasing indices from 0 to {d - 1}, got {actions.free!r}."
        )
    free, fixed = free.astype(np.intp), np.asarray(actions.fixed)
    if fixed.shape != (d,) or not np.isin(fixed, (0, 1)).all() or fixed[free].any():
        raise ValueError(
            f"{name}.fixed must have d={d} entries of 0 or 1, with 0 at each index in free, "
            f"got {actions.fixed!r}."
        )
    vars(actions).update(free=free, fixed=fixed.astype(float))


def _probe_oracle(actions: Any) -> None:
    """Query both oracles, so that the history is not empty, and compare m and free with them."""
    name, longest_action = type(actions).__name__, actions.best_action(-np.ones(actions.d))
    for index, loss in enumerate(generate_probe_losses(actions.d)):
        if index % 3 == 2 and len(actions.free):
            actions.exact_best(loss[actions.free].astype(int).tolist())
        else:
            actions.best_action(loss)
    if longest_action.sum() != actions.m:
        raise ValueError(
            f"{name}.m must be the most ones in an action, which best_action gives as "
            f"{longest_action.sum():.0f}, got m={actions.m}."
        )
    is_constant = find_constant_items(actions.best_action, longest_action, _MAX_QUERY_COUNT)
    if is_constant is not None and is_constant[actions.free].any():
        i = actions.free[np.argmax(is_constant[actions.free])]
        raise ValueError(
            f"{name}.free must index only the items that differ between actions, but best_action "
            f"always returns {longest_action[i]:.0f} at index {i}."
        )
