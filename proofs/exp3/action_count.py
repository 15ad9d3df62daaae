"""Upper bounds on the number of actions, by sums of binomial coefficients."""

from sympy import E as e
from sympy import Gt, Product, Sum, exp

from combband.proofs.setting import (
    action,
    action_set,
    actions,
    b,
    d,
    i,
    items,
    j,
    k,
    m,
    valid_sizes,
)
from combband.prover.library.sums import diagonal, longer, nonnegative_product, zero_factor
from combband.prover.script import (
    INT,
    Eq,
    Expr,
    Proof,
    Reasons,
    at,
    axiom,
    between,
    both,
    claim,
    define,
    every,
    functions,
    implies,
    integers,
    reals,
    specialised,
    unfold,
    when,
)

c, r = integers("c r")
picked = functions("picked", INT, result=INT)
x = reals("x")
binomial = define("binomial", [d, j], Product((d - i + 1) / i, (i, 1, j)), opaque=True)
Phi = define("Phi", [m, d], Sum(binomial(d, j), (j, 0, m)))
action_size = Sum(action(b, i), items)
distinct_actions = every(
    implies(b < c, Sum((action(b, i) - action(c, i)) ** 2, items) > 0), actions, (c, 1, k)
)


@claim("binomial.positive", binomial(d, j) >= 0, [between(0, j, d)], about=binomial(d, j))
def binomial_nonnegativity(p: Proof) -> None:
    """For 0 <= j <= d, each factor of C(d, j) is nonnegative."""
    p.show(by=[unfold(binomial), nonnegative_product(f=at(i, (d - i + 1) / i), lo=1, hi=j)])


@claim("binomial.none", Eq(binomial(d, 0), 1))
def binomial_at_zero(p: Proof) -> None:
    """C(d, 0) is an empty product."""
    p.show(by=unfold(binomial))


@claim("binomial.next", Eq((j + 1) * binomial(d, j + 1), (d - j) * binomial(d, j)), [j >= 0])
def binomial_recurrence(p: Proof) -> None:
    """Split off the last factor of the product C(d, j + 1)."""
    p.show(by=[unfold(binomial), axiom("product_step")(f=at(i, (d - i + 1) / i), lo=1, hi=j)])


@claim("binomial.pascal", Eq(binomial(d + 1, j + 1), binomial(d, j) + binomial(d, j + 1)), [j >= 0])
def pascal_rule(p: Proof) -> None:
    """Pascal's rule, from (j + 1) C(d + 1, j + 1) = (d + 1) C(d, j)."""
    absorption_identity = Eq((j + 1) * binomial(d + 1, j + 1), (d + 1) * binomial(d, j))
    base_case: Reasons = [
        binomial_recurrence(d=d + 1, j=0),
        binomial_at_zero,
        binomial_at_zero(d=d + 1),
    ]
    with p.induct(j, 0, absorption_identity, base=base_case):
        (
            p.chain((j + 1) * (j + 2) * binomial(d + 1, j + 2))
            .eq(
                (d - j) * (j + 1) * binomial(d + 1, j + 1), by=binomial_recurrence(d=d + 1, j=j + 1)
            )
            .eq((d + 1) * (d - j) * binomial(d, j))
            .eq((d + 1) * (j + 1) * binomial(d, j + 1), by=binomial_recurrence)
        )
    p.have(
        Eq((j + 1) * (binomial(d + 1, j + 1) - binomial(d, j) - binomial(d, j + 1)), 0),
        by=binomial_recurrence,
    )


def expand_binomial(exponent: Expr, max_degree: Expr) -> Expr:
    """Return the binomial expansion of (1 + x)^exponent, up to the term x^max_degree."""
    return Sum(binomial(exponent, j) * x**j, (j, 0, max_degree))


@claim("binomial.theorem", Eq(expand_binomial(d, d), (1 + x) ** d), [d >= 0])
def binomial_theorem(p: Proof) -> None:
    """Induction on d: by Pascal's rule, incrementing d multiplies the sum by 1 + x."""
    with p.induct(d, 0, p.goal, base=binomial_at_zero(d=0)):
        partial_sum_recurrence = Eq(
            expand_binomial(d + 1, c + 1), expand_binomial(d, c + 1) + x * expand_binomial(d, c)
        )
        with p.induct(
            c,
            0,
            partial_sum_recurrence,
            base=[pascal_rule(j=0), binomial_at_zero, binomial_at_zero(d=d + 1)],
        ):
            p.have(
                Eq(binomial(d + 1, c + 2), binomial(d, c + 1) + binomial(d, c + 2)),
                by=pascal_rule(j=c + 1),
            )
        p.have(Eq(binomial(d, d + 1), 0), by=binomial_recurrence(j=d))
        last_term = axiom("sum_step")(f=at(j, binomial(d, j) * x**j), lo=0, hi=d)
        p.have(Eq(expand_binomial(d, d + 1), expand_binomial(d, d)), by=last_term)
        p.have(Eq((1 + x) ** (d + 1), (1 + x) * (1 + x) ** d))


def is_distinct_subset(indicator: Expr, column_count: Expr) -> Expr:
    """State that `indicator` is 0 or 1, and selects rows that differ in 1..column_count."""
    rows_differ = Gt(
        Sum((action(b, i) - action(c, i)) ** 2, (i, 1, column_count)), 0, evaluate=False
    )
    both_selected = both(b < c, indicator > 0, indicator.subs(b, c) > 0)
    return both(
        every(between(0, indicator, 1), actions),
        every(implies(both_selected, rows_differ), actions, (c, 1, k)),
    )


def count_rows_of_size(indicator: Expr, column_count: Expr, row_size: Expr) -> Expr:
    """Return the number of selected rows that have `row_size` ones in 1..column_count."""
    return Sum(indicator * when(Eq(row_size, Sum(action(b, i), (i, 1, column_count)))), actions)


@claim("binomial.empty", Sum(picked(b), actions) <= 1, [is_distinct_subset(picked(b), 0)])
def empty_prefix_count_bound(p: Proof) -> None:
    """Rows of length 0 are all equal, so a set of distinct rows has at most one element."""
    row_count = Sum(picked(b), actions)
    with p.fix(actions, (c, 1, k)):
        p.have(picked(b) * picked(c) <= when(Eq(b, c)) * picked(c))
    (
        p.chain(row_count**2)
        .eq(Sum(Sum(picked(b) * picked(c), (c, 1, k)), actions))
        .le(Sum(Sum(when(Eq(b, c)) * picked(c), (c, 1, k)), actions))
        .eq(row_count, by=diagonal(f=picked, lo=1, hi=k, j=b))
    )


@claim(
    "binomial.subsets",
    Sum(when(Eq(j, action_size)), actions) <= binomial(d, j),
    [every(between(0, action(b, i), 1), actions, items), distinct_actions, d >= 0, j >= 0],
)
def fixed_size_count_bound(p: Proof) -> None:
    """Induction on the column count: partition by the last column, and apply Pascal's rule."""

    def state_induction_hypothesis(column_count: Expr) -> Expr:
        """State the bound for every set of rows that are distinct in 1..column_count."""
        count_bound = implies(
            j >= 0, count_rows_of_size(picked(b), column_count, j) <= binomial(column_count, j)
        )
        return every(
            implies(is_distinct_subset(picked(b), column_count), every(count_bound, j)), picked
        )

    with p.fix(picked), p.suppose(is_distinct_subset(picked(b), 0)):
        p.have(Sum(picked(b), actions) <= 1, by=empty_prefix_count_bound)
        with p.fix(j), p.suppose(j >= 0):
            with p.suppose(j <= 0):
                p.have(Eq(j, 0))
                p.have(
                    count_rows_of_size(picked(b), 0, j) <= binomial(0, j), by=binomial_at_zero(d=0)
                )
            with p.suppose(j > 0):
                p.have(
                    Eq(binomial(0, j), 0),
                    by=[unfold(binomial), zero_factor(f=at(i, (1 - i) / i), lo=1, hi=j, j=1)],
                )
                p.have(count_rows_of_size(picked(b), 0, j) <= binomial(0, j))
    with (
        p.induct(r, 0, implies(r <= d, state_induction_hypothesis(r))),
        p.suppose(r + 1 <= d),
        p.fix(picked),
        p.suppose(is_distinct_subset(picked(b), r + 1)),
    ):
        last_column, squared_difference = action(b, r + 1), (action(b, i) - action(c, i)) ** 2
        rows_with_one, rows_with_zero = picked(b) * last_column, picked(b) * (1 - last_column)
        for subset in (rows_with_one, rows_with_zero):
            with (
                p.fix(actions, (c, 1, k)),
                p.suppose(both(b < c, subset > 0, subset.subs(b, c) > 0)),
            ):
                p.have(Eq(last_column, last_column.subs(b, c)))
                p.have(
                    Sum(squared_difference, (i, 1, r)) > 0,
                    by=axiom("sum_step")(f=at(i, squared_difference), lo=1, hi=r),
                )
            p.have(is_distinct_subset(subset, r))
            p.have(
                every(implies(j >= 0, count_rows_of_size(subset, r, j) <= binomial(r, j)), j),
                by=specialised(at(b, subset)),
            )
        with p.fix(j), p.suppose(j >= 0):
            row_count = count_rows_of_size(picked(b), r + 1, j)
            last_term = axiom("sum_step")(f=at(i, action(b, i)), lo=1, hi=r)
            summands = [
                count_rows_of_size(*case).function
                for case in [
                    (picked(b), r + 1, j),
                    (rows_with_one, r, j - 1),
                    (rows_with_zero, r, j),
                ]
            ]
            with p.fix(actions):
                for value, condition in enumerate((last_column <= 0, last_column > 0)):
                    with p.suppose(condition):
                        p.have(Eq(last_column, value))
                        prefix_size, extended_size = (
                            Sum(action(b, i), (i, 1, end)) for end in (r, r + 1)
                        )
                        p.have(Eq(extended_size, prefix_size + value), by=last_term)
                        p.have(Eq(when(Eq(j, extended_size)), when(Eq(j - value, prefix_size))))
                        p.have(Eq(summands[0], summands[1] + summands[2]))
            p.have(
                Eq(
                    row_count,
                    count_rows_of_size(rows_with_one, r, j - 1)
                    + count_rows_of_size(rows_with_zero, r, j),
                )
            )
            p.have(count_rows_of_size(rows_with_zero, r, j) <= binomial(r, j), by=specialised(j))
            with p.suppose(j <= 0):
                p.have(Eq(j, 0))
                p.have(every(Sum(action(b, i), (i, 1, r)) >= 0, actions))
                p.have(count_rows_of_size(rows_with_one, r, j - 1) <= 0)
                p.have(
                    row_count <= binomial(r + 1, j),
                    by=[binomial_at_zero(d=r), binomial_at_zero(d=r + 1)],
                )
            with p.suppose(j > 0):
                p.have(
                    count_rows_of_size(rows_with_one, r, j - 1) <= binomial(r, j - 1),
                    by=specialised(j - 1),
                )
                p.have(row_count <= binomial(r + 1, j), by=pascal_rule(d=r, j=j - 1))
    p.have(state_induction_hypothesis(d), by=specialised(d))
    p.show(by=specialised(at(b, 1)))


@claim("exp3.2.count", k <= Phi(m, d), [*action_set, distinct_actions])
def action_count_bound(p: Proof) -> None:
    """Partition the actions by size: at most C(d, j) of them have j items."""
    with p.fix(actions):
        p.have(
            Eq(Sum(when(Eq(j, action_size)), (j, 0, m)), 1),
            by=diagonal(f=at(i, 1), lo=0, hi=m, j=action_size),
        )
    (
        p.chain(k)
        .eq(Sum(1, actions))
        .eq(Sum(Sum(when(Eq(j, action_size)), (j, 0, m)), actions))
        .eq(Sum(Sum(when(Eq(j, action_size)), actions), (j, 0, m)))
        .le(Phi(m, d), by=fixed_size_count_bound)
    )


@claim("exp3.2.sauer", Phi(m, d) <= (e * d / m) ** m, [valid_sizes])
def binomial_sum_bound(p: Proof) -> None:
    """Weight C(d, j) by (m/d)^j >= (m/d)^m, and apply the binomial theorem."""
    term = binomial(d, j) * (m / d) ** j
    (
        p.chain((m / d) ** m * Phi(m, d))
        .le(Sum(term, (j, 0, m)))
        .le(Sum(term, (j, 0, d)), by=longer(f=at(j, term), lo=0, hi=m, top=d))
        .eq((1 + m / d) ** d, by=binomial_theorem(x=m / d))
        .le(exp(m))
        .eq((m / d) ** m * (e * d / m) ** m)
    )
