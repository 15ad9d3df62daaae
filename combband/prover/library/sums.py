"""Finite sums and products of symbolic length. Cite one with its f: telescope(f=at(t, ...))."""

from sympy import Product, Sum, exp

from combband.prover.script import (
    INT,
    Eq,
    Proof,
    between,
    claim,
    every,
    functions,
    implies,
    integers,
    reals,
    when,
)

i, j, lo, hi, top = integers("i j lo hi top")
f, g = functions("f g", INT)
c = reals("c")
index_range = (i, lo, hi)
last_term_congruence = implies(Eq(j, hi + 1), Eq(f(hi + 1), f(j)))


@claim("sum.telescope", Eq(Sum(f(i + 1) - f(i), index_range), f(hi + 1) - f(lo)), [lo <= hi + 1])
def telescope(p: Proof) -> None:
    """The sum of f(i + 1) - f(i) over lo..hi telescopes to f(hi + 1) - f(lo)."""
    with p.induct(hi, lo - 1, p.goal):
        pass


@claim("sum.diagonal", Eq(Sum(when(Eq(i, j)) * f(i), index_range), f(j)), [between(lo, j, hi)])
def diagonal(p: Proof) -> None:
    """Summing f(i) against the indicator of i = j gives f(j), for lo <= j <= hi."""
    indicator_sum = Sum(when(Eq(i, j)) * f(i), index_range)
    with p.induct(hi, lo - 1, implies(lo <= j, Eq(indicator_sum, when(j <= hi, f(j))))):
        p.have(last_term_congruence)


@claim(
    "sum.one_term",
    f(j) <= Sum(f(i), index_range),
    [between(lo, j, hi), every(f(i) >= 0, index_range)],
)
def one_term(p: Proof) -> None:
    """A sum of nonnegative terms f(lo..hi) is at least each term f(j)."""
    p.chain(f(j)).eq(Sum(when(Eq(i, j)) * f(i), index_range), by=diagonal).le(
        Sum(f(i), index_range)
    )


@claim(
    "sum.longer",
    Sum(f(i), index_range) <= Sum(f(i), (i, lo, top)),
    [between(lo - 1, hi, top), every(f(i) >= 0, (i, lo, top))],
)
def longer(p: Proof) -> None:
    """Raising the upper limit from hi to top cannot decrease a sum of nonnegative terms."""
    with p.induct(j, hi, implies(j <= top, Sum(f(i), index_range) <= Sum(f(i), (i, lo, j)))):
        pass


@claim(
    "product.equal",
    Eq(Product(f(i), index_range), Product(g(i), index_range)),
    [lo <= hi + 1, every(Eq(f(i), g(i)), index_range)],
)
def equal_products(p: Proof) -> None:
    """If f(i) = g(i) on lo..hi, the products of f and g are equal."""
    partial_range = (i, lo, j)
    with p.induct(
        j, lo - 1, implies(j <= hi, Eq(Product(f(i), partial_range), Product(g(i), partial_range)))
    ):
        pass


@claim(
    "product.positive",
    Product(f(i), index_range) >= 0,
    [lo <= hi + 1, every(f(i) >= 0, index_range)],
)
def nonnegative_product(p: Proof) -> None:
    """A product of nonnegative factors f(lo..hi) is nonnegative."""
    with p.induct(j, lo - 1, implies(j <= hi, Product(f(i), (i, lo, j)) >= 0)):
        pass


@claim("product.zero", Eq(Product(f(i), index_range), 0), [between(lo, j, hi), Eq(f(j), 0)])
def zero_factor(p: Proof) -> None:
    """A product is 0 if one factor f(j) is 0."""
    extended_product_is_zero = Eq(Product(f(i), (i, lo, hi + 1)), 0)
    with (
        p.induct(hi, lo - 1, implies(between(lo, j, hi), p.goal)),
        p.suppose(between(lo, j, hi + 1)),
    ):
        with p.suppose(j <= hi):
            p.have(extended_product_is_zero)
        with p.suppose(j > hi):
            p.have(Eq(j, hi + 1))
            p.have(extended_product_is_zero)


@claim(
    "product.diagonal",
    Eq(Product(when(Eq(i, j), f(i), 1), index_range), f(j)),
    [between(lo, j, hi)],
)
def one_factor(p: Proof) -> None:
    """A product whose factors are f(j) at i = j and 1 elsewhere equals f(j)."""
    product = Product(when(Eq(i, j), f(i), 1), index_range)
    with p.induct(hi, lo - 1, implies(lo <= j, Eq(product, when(j <= hi, f(j), 1)))):
        p.have(last_term_congruence)


@claim("product.constant", Eq(Product(c, (i, 1, hi)), c**hi), [hi >= 0])
def constant_product(p: Proof) -> None:
    """The product of hi factors equal to c is c^hi."""
    with p.induct(hi, 0, p.goal):
        pass


@claim(
    "product.exp",
    Eq(
        Product(c * f(i) * exp(g(i)), (i, 1, hi)),
        c**hi * Product(f(i), (i, 1, hi)) * exp(Sum(g(i), (i, 1, hi))),
    ),
    [hi >= 0],
)
def product_of_exponentials(p: Proof) -> None:
    """The product of c f(i) exp(g(i)) over 1..hi is c^hi (prod f) exp(sum g)."""
    with p.induct(hi, 0, p.goal):
        p.have(Eq(c ** (hi + 1), c * c**hi))
