"""Immutable, hash-consed terms with sorts. Alpha-equivalent terms are the same object."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import count
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

from flint import fmpq

from combband.prover.kernel.budget import KernelError, LimitExceededError, consume_budget

MAX_DEPTH = 150
MAX_BITS = 100_000
MAX_LABEL = 300

type Sort = str | tuple[Sort, Sort]  # a pair is (argument, result)
INT, REAL, PROP = "int", "real", "prop"
VECTOR: Sort = (INT, REAL)  # a point of R^d is a sequence that vanishes outside 1..d


class Term:
    """A node of a formula. Construct it with this module's functions, and compare with `is`."""

    __slots__ = ("__weakref__", "args", "data", "depth", "free", "height", "key", "op", "sort")
    op: str
    args: tuple[Term, ...]
    data: Any
    sort: Sort
    free: frozenset[Term]
    height: int  # the maximum nesting depth of binders
    depth: int
    key: int  # a structural hash, which orders terms identically in every process

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("terms are immutable")

    def __repr__(self) -> str:
        return f"{self.op}{self.args or ''}" if self.data is None else f"{self.data}"


_INTERNED_TERMS: WeakValueDictionary[object, Term] = WeakValueDictionary()
_INTERNING_LOCK = Lock()


def _intern_term(op: str, args: tuple[Term, ...], sort: Sort, data: Any = None) -> Term:
    consume_budget(2 + len(args))
    identity = (op, args, sort, data)
    if (term := _INTERNED_TERMS.get(identity)) is not None:
        return term
    depth = 1 + max((a.depth for a in args), default=0)
    if depth > MAX_DEPTH:
        raise LimitExceededError(f"A term may be nested at most {MAX_DEPTH} deep.")
    term = object.__new__(Term)
    free = frozenset([term]) if op == "var" else frozenset().union(*(a.free for a in args))
    # Python's hash collides on numbers: hash(-1) == hash(-2).
    label = "{:x}/{:x}".format(*data) if op == "number" else f"{op}{data}{sort}"
    if op in ("var", "named") and len(label) > MAX_LABEL:
        raise LimitExceededError(f"A name and its sort may have at most {MAX_LABEL} characters.")
    consume_budget(8 + (len(free) + len(label)) // 16)
    for name, value in (
        ("op", op),
        ("args", args),
        ("data", data),
        ("sort", sort),
        ("free", free - {args[0]} if op == "lambda" else free),
        ("height", max((a.height for a in args), default=0) + (op == "lambda")),
        ("depth", depth),
        ("key", hash((crc32(label.encode()), *(a.key for a in args)))),
    ):
        object.__setattr__(term, name, value)
    with _INTERNING_LOCK:  # another thread may have built the same term meanwhile
        return _INTERNED_TERMS.setdefault(identity, term)


def is_subsort(actual: Sort, expected: Sort) -> bool:
    """Return whether every value of the sort `actual` is a value of the sort `expected`."""
    if isinstance(actual, tuple) and isinstance(expected, tuple):
        return actual[0] == expected[0] and is_subsort(actual[1], expected[1])
    return actual == expected or (actual, expected) == (INT, REAL)


def _is_variable_sort(sort: Sort) -> bool:
    if isinstance(sort, tuple):
        return len(sort) == 2 and all(map(_is_variable_sort, sort))
    return sort in (INT, REAL)


# ---- Leaves ----


def make_number(value: int | fmpq) -> Term:
    """Return the literal for the exact rational `value`."""
    value = fmpq(value)
    if value.height_bits() > MAX_BITS:
        raise LimitExceededError(f"A number may have at most {MAX_BITS} bits.")
    return _intern_term("number", (), INT if value.q == 1 else REAL, (int(value.p), int(value.q)))


def get_literal_value(term: Term) -> fmpq | None:
    """Return the value of a rational literal, or None for any other term."""
    return fmpq(*term.data) if term.op == "number" else None


def make_variable(name: str, sort: Sort = REAL) -> Term:
    """Return a free variable. Names that start with # are reserved for bound variables."""
    if name[:1] in "#" or not _is_variable_sort(sort):
        raise KernelError(f"Invalid variable: name {name!r}, sort {sort!r}.")
    return _intern_term("var", (), sort, name)


def make_fresh_variable(sort: Sort, avoid: Iterable[Term]) -> Term:
    """Return the first variable $0, $1, ... that is free in none of the terms in `avoid`."""
    used_names = {v.data for term in avoid for v in term.free}
    return make_variable(next(name for k in count() if (name := f"${k}") not in used_names), sort)


# ---- Operators ----

_REGIONS: dict[str, tuple[Sort, ...]] = {
    "interval": (REAL, REAL, (REAL, REAL)),  # from a to b; empty if b < a
    "ray": (REAL, (REAL, REAL)),  # from a to infinity
    "space": (INT, (VECTOR, REAL)),  # all of R^d
}
SPECIAL_OPERATORS = ("sin", "cos", "atan", "erfc")  # defined and smooth on all reals
_SIGNATURES: dict[str, tuple[tuple[Sort, ...], Sort]] = {
    "pi": ((), REAL),
    "pow": ((REAL, REAL), REAL),
    "exp": ((REAL,), REAL),
    "log": ((REAL,), REAL),
    **dict.fromkeys(SPECIAL_OPERATORS, ((REAL,), REAL)),
    "floor": ((REAL,), INT),
    "if": ((PROP, REAL, REAL), REAL),
    **dict.fromkeys(("sum", "product", "maximum"), ((INT, INT, VECTOR), REAL)),
    **{f"integral_{region}": (sorts, REAL) for region, sorts in _REGIONS.items()},
    **{f"integrable_{region}": (sorts, PROP) for region, sorts in _REGIONS.items()},
    **dict.fromkeys(("le", "lt", "eq"), ((REAL, REAL), PROP)),
    "implies": ((PROP, PROP), PROP),
}
_VARIADIC = {"add": REAL, "mul": REAL, "and": PROP}
RELATIONS = ("le", "lt", "eq")


def make_term(op: str, *args: Term) -> Term:
    """Apply the operator `op` to `args`, checking their sorts."""
    if op == "apply":
        return apply_function(*args)
    sort: Sort
    if op in _VARIADIC:
        expected, sort = (_VARIADIC[op],) * len(args), _VARIADIC[op]
    elif op == "forall" and args and args[0].op == "lambda":
        expected, sort = ((args[0].sort[0], PROP),), PROP  # type: ignore[assignment]
    elif op in _SIGNATURES:
        expected, sort = _SIGNATURES[op]  # type: ignore[assignment]
    else:
        raise KernelError(f"There is no operator {op!r} on these arguments.")
    actual = tuple(a.sort for a in args)
    if len(actual) != len(expected) or not all(map(is_subsort, actual, expected)):
        raise KernelError(f"{op} takes arguments of the sorts {expected}, got {actual}.")
    if op == "if" and not _is_measurable(args[0]):
        raise KernelError("The condition of an `if` may only combine comparisons.")
    if op in _VARIADIC and len(args) == 1:
        return args[0]
    return _intern_term(op, args, INT if _has_integer_sort(op, args) else sort)


@lru_cache(maxsize=1 << 12)
def _is_measurable(p: Term) -> bool:
    consume_budget(len(p.args))
    return p.op in RELATIONS or (p.op in ("and", "implies") and all(map(_is_measurable, p.args)))


def _has_integer_sort(op: str, args: tuple[Term, ...]) -> bool:
    if op in ("add", "mul", "if"):
        return all(a.sort != REAL for a in args)
    if op == "pow":
        return args[0].sort == INT and (n := get_literal_integer(args[1])) is not None and n >= 0
    return op in ("sum", "product", "maximum") and args[2].sort == (INT, INT)


def get_literal_integer(term: Term) -> int | None:
    """Return the value of an integer literal, or None for any other term."""
    return int(term.data[0]) if term.op == "number" and term.sort == INT else None


# ---- Functions and definitions ----


def make_lambda(v: Term, body: Term) -> Term:
    """Return the function v -> body. Bound variables are named by height, to prevent capture."""
    if v.op != "var":
        raise KernelError("Only a variable can be bound.")
    bound = _intern_term("var", (), v.sort, f"#{body.height}")
    return _intern_term(
        "lambda", (bound, _replace_variables(body, {v: bound}, {})), (v.sort, body.sort)
    )


def make_definition(name: str, body: Term, opaque: bool = False) -> Term:
    """Return the definition of `name` as `body`. Normalisation does not unfold an opaque one."""
    return _intern_term("named", (body,), body.sort, (name, opaque))


def apply_function(f: Term, *args: Term) -> Term:
    """Return f(args), beta-reduced. Partial application is not allowed."""
    sort = f.sort
    for a in args:
        if not isinstance(sort, tuple) or not is_subsort(a.sort, sort[0]):
            raise KernelError(f"A function of the sort {f.sort} cannot take this {a.sort}.")
        sort = sort[1]
    if isinstance(sort, tuple):
        raise KernelError(f"A function of the sort {f.sort} needs more than {len(args)} arguments.")
    values = {}
    while f.op == "lambda":
        values[f.args[0]], f, args = args[0], f.args[1], args[1:]
    f = _replace_variables(f, values, {})
    if args and values:
        return apply_function(f, *args)
    return _intern_term("apply", (f, *args), sort) if args else f


def get_head_definition(term: Term) -> Term | None:
    """Return the "named" node at the head of `term`, or None if there is none."""
    head = term.args[0] if term.op == "apply" else term
    return head if head.op == "named" else None


def unfold_definition(term: Term) -> Term:
    """Return `term` with the definition at its head unfolded once."""
    if (head := get_head_definition(term)) is None:
        raise KernelError("Only a defined term can be unfolded.")
    return head.args[0] if term is head else apply_function(head.args[0], *term.args[1:])


def open_lambda(f: Term, avoid: Iterable[Term] = ()) -> tuple[Term, Term]:
    """Return a fresh variable v, and the function f applied to v."""
    v = make_fresh_variable(f.sort[0], (f, *avoid))
    return v, _replace_variables(
        f.args[1], {f.args[0]: v}, {}
    ) if f.op == "lambda" else apply_function(f, v)


def substitute_variables(term: Term, values: Mapping[Term, Term]) -> Term:
    """Substitute `values` for the free variables of `term`, simultaneously."""
    for v, value in values.items():
        if v.op != "var":
            raise KernelError("Only a variable can be replaced.")
        if not is_subsort(value.sort, v.sort):
            raise KernelError(f"{v} has the sort {v.sort}, but its replacement has {value.sort}.")
    return _replace_variables(term, values, {})


def _replace_variables(term: Term, values: Mapping[Term, Term], cache: dict[Term, Term]) -> Term:
    if term.free.isdisjoint(values):
        return term
    if term.op == "var":
        return values[term]
    if term in cache:
        return cache[term]
    if term.op == "named":
        result = make_definition(
            term.data[0], _replace_variables(term.args[0], values, cache), term.data[1]
        )
    elif term.op != "lambda":
        result = make_term(term.op, *(_replace_variables(a, values, cache) for a in term.args))
    else:
        bound, body = term.args
        used = {v: values[v] for v in term.free if v in values}
        if all(value.height == 0 for value in used.values()):  # the binder keeps its height
            body = _replace_variables(body, used, {})
            result = _intern_term("lambda", (bound, body), (bound.sort, body.sort))
        else:
            v = make_fresh_variable(bound.sort, (term, *used.values()))
            result = make_lambda(v, _replace_variables(body, {**used, bound: v}, {}))
    cache[term] = result
    return result


def is_locally_closed(term: Term) -> bool:
    """Return whether `term` has no loose bound variable, as the raw body of a lambda has."""
    return not any(v.data[0] == "#" for v in term.free)
