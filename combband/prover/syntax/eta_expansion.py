"""Eta expansion of functions. It is separate from `from_sympy`, so that it needs no sympy."""

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import Sort, Term, apply_function, make_fresh_variable


def expand_to_lambda(argument: Term) -> Term:
    """Eta-expand a function, so that f and i -> f(i) are the same term."""
    if argument.op == "lambda" or isinstance(argument.sort, str):
        return argument
    parameters: list[Term] = []
    sort: Sort = argument.sort
    while isinstance(sort, tuple):
        parameters.append(make_fresh_variable(sort[0], [argument, *parameters]))
        sort = sort[1]
    return s.make_curried_lambda(
        parameters, apply_function(argument, *map(expand_to_lambda, parameters))
    )
