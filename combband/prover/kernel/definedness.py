"""Definedness conditions: when every subterm of a formula, as written, is defined."""

from collections.abc import Mapping
from functools import lru_cache

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    get_head_definition,
    get_literal_integer,
    get_literal_value,
    make_definition,
    make_fresh_variable,
    make_lambda,
    make_term,
    open_lambda,
    substitute_variables,
    unfold_definition,
)


def _conjoin_conditions(*conditions: Term) -> Term:
    return s.conjunction(*dict.fromkeys(c for c in conditions if c is not s.TRUE))


def _guard_condition(guard: Term, condition: Term) -> Term:
    return s.TRUE if condition is s.TRUE else s.implies(guard, condition)


def _quantify_condition(v: Term, condition: Term) -> Term:
    return s.TRUE if condition is s.TRUE else s.forall(v, condition)


def build_region_condition(term: Term, v: Term) -> Term:
    """Return a condition on `v` that holds on the range of a sum, product, maximum or integral.

    It holds nowhere else, except that R^d is widened to all sequences.
    """
    if term.op.endswith("_space"):
        return s.TRUE
    if term.op.endswith("_ray"):
        return s.lt(term.args[0], v)
    return s.make_range_condition(
        term.args[0], v, term.args[1], "lt" if term.op.endswith("_interval") else "le"
    )


def _build_power_condition(base: Term, exponent: Term) -> Term:
    if (n := get_literal_integer(exponent)) is not None:
        return s.TRUE if n >= 0 else s.ne(base, s.ZERO)
    if (value := get_literal_value(exponent)) is not None:
        return make_term("le" if value > 0 else "lt", s.ZERO, base)
    return s.conjunction(
        s.implies(s.lt(base, s.ZERO), s.eq(exponent, make_term("floor", exponent))),
        s.implies(s.eq(base, s.ZERO), s.le(s.ZERO, exponent)),
    )


def _restrict_to_space(z: Term, dimension: Term) -> Term:
    """Return the point of R^dimension that agrees with the sequence z on 1..dimension."""
    i = make_fresh_variable(INT, (z, dimension))
    return make_lambda(
        i,
        make_term("if", s.make_range_condition(s.ONE, i, dimension), apply_function(z, i), s.ZERO),
    )


@lru_cache(maxsize=1 << 15)
def build_definedness_condition(term: Term, exact: bool = False) -> Term:
    """Return a sufficient condition for `term` to be defined; with `exact`, also a necessary one.

    The default is stronger in two cases: an integrand over R^d must be defined at every sequence,
    and the arguments of a definition's function parameter must be defined everywhere. So only the
    exact condition may be negated.

    Formulas are evaluated from left to right: in p -> q and in p & q, q may assume p.
    """

    def build_subterm_condition(subterm: Term) -> Term:
        return (
            build_definedness_condition(subterm, True)
            if exact
            else build_definedness_condition(subterm)
        )

    op, args = term.op, term.args
    if op == "lambda":
        v, body = open_lambda(term)
        return _quantify_condition(v, build_subterm_condition(body))
    if head := get_head_definition(term):
        # A scalar argument must be defined even if unused; a function, only where it is applied.
        scalar_args = [a for a in args[1:] if isinstance(a.sort, str)]
        if (
            term is head
            or (exact and len(scalar_args) < len(args[1:]))
            or any(build_subterm_condition(a) is not s.TRUE for a in args[1:])
        ):
            return _conjoin_conditions(
                *map(build_subterm_condition, scalar_args),
                build_subterm_condition(unfold_definition(term)),
            )
        return (
            s.TRUE
            if build_subterm_condition(head) is s.TRUE
            else apply_function(build_domain_predicate(head, exact), *args[1:])
        )
    if op in ("implies", "and"):
        condition = s.TRUE
        for p in reversed(args):
            condition = _conjoin_conditions(
                build_subterm_condition(p), _guard_condition(p, condition)
            )
        return condition
    if op == "if":
        guard, then_branch, else_branch = args
        return _conjoin_conditions(
            build_subterm_condition(guard),
            _guard_condition(guard, build_subterm_condition(then_branch)),
            _guard_condition(s.negation(guard), build_subterm_condition(else_branch)),
        )
    local_conditions = []
    if op in ("sum", "product", "maximum") or op.startswith("integra"):
        v, body = open_lambda(args[-1], args)
        if exact and op.endswith("_space"):
            body = apply_function(args[-1], _restrict_to_space(v, args[0]))
        local_conditions.append(
            _quantify_condition(
                v, _guard_condition(build_region_condition(term, v), build_subterm_condition(body))
            )
        )
        if op == "maximum" or op.endswith("_interval"):
            local_conditions.append(s.le(args[0], args[1]))
        if op.startswith("integral_"):
            local_conditions.append(make_term(op.replace("integral", "integrable"), *args))
        args = args[:-1]
    elif op == "log":
        local_conditions.append(s.lt(s.ZERO, args[0]))
    elif op == "pow":
        local_conditions.append(_build_power_condition(*args))
    return _conjoin_conditions(*map(build_subterm_condition, args), *local_conditions)


def build_domain_predicate(definition: Term, exact: bool = False) -> Term:
    """Return the predicate that holds at the arguments where `definition` is defined."""
    parameters: list[Term] = []
    body = definition.args[0]
    while isinstance(body.sort, tuple):
        v, body = open_lambda(body, (definition, *parameters))
        parameters.append(v)
    return make_definition(
        f"{definition.data[0]}_has_value",
        s.make_curried_lambda(parameters, build_definedness_condition(body, exact)),
    )


def build_witness_condition(formula: Term, witness: Mapping[Term, Term]) -> Term:
    """Return a sufficient condition for `formula` to be defined at `witness`.

    Substituting a lambda would discard the arguments that it ignores, which must still be defined.
    A definition preserves them, so each function is substituted as one.
    """
    values = {
        v: make_definition(v.data, value) if isinstance(v.sort, tuple) else value
        for v, value in witness.items()
    }
    return build_definedness_condition(substitute_variables(formula, values))
