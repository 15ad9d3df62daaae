"""The Laplace perturbation Z: its mean, the mean of its sup-norm, and shifts of its density."""

from sympy import Abs, Integral, Max, Product, Rational, Sum, exp, log, oo

from combband.proofs.setting import d, i, items, j
from combband.prover.library.sums import (
    constant_product,
    equal_products,
    one_factor,
    product_of_exponentials,
    zero_factor,
)
from combband.prover.script import (
    INT,
    REAL,
    VECTOR,
    Eq,
    Expr,
    Ne,
    Proof,
    Reasons,
    antiderivative,
    at,
    axiom,
    between,
    both,
    cited,
    claim,
    converges,
    define,
    every,
    functions,
    has_value,
    implies,
    integers,
    integrable,
    integral_over_space,
    integrand,
    maximum,
    reals,
    unfold,
    when,
)

z, shift, c = functions("z shift c", INT)
s, u, start, end = reals("s u start end")
g = functions("g", INT, REAL)
f, density = functions("f density", VECTOR)
tail, h = functions("tail h", REAL)
row = functions("row", INT, VECTOR)
k = integers("k")


def integrate_over_space(body: Expr) -> Expr:
    """Return the integral of `body`, an expression in z, over R^d."""
    return integral_over_space(body, z, d)


def integrate_half_line(body: Expr) -> Expr:
    """Return the integral of `body`, an expression in s, over [0, oo)."""
    return Integral(body, (s, 0, oo))


def is_d_dimensional(coordinate: Expr) -> Expr:
    """State that `coordinate`, an expression in i, is 0 outside 1..d, so it is a point of R^d."""
    return every(implies((i < 1) | (i > d), Eq(coordinate, 0)), i)


def has_line_integral(body: Expr, value: Expr) -> Expr:
    """State that the integral of `body`, an expression in s, over R converges to `value`."""
    right, left = integrate_half_line(body), integrate_half_line(body.subs(s, -s))
    return both(integrable(right), integrable(left), Eq(right + left, value))


q = define("q", [z], 2**-d * exp(-Sum(Abs(z(i)), items)), opaque=True)
sup_norm = define("sup_norm", [z], maximum(Abs(z(i)), items), opaque=True)
harmonic = Sum(1 / i, items)
positive_dimension = [d >= 1]


def E_Z(body: Expr) -> Expr:
    """Return the expectation of `body`, an expression in z, under the density q."""
    return integrate_over_space(body * q(z))


fubini = cited(
    "fact.fubini",
    converges(integrate_over_space(Product(g(i, z(i)), items)), Product(c(i), items)),
    [*positive_dimension, every(has_line_integral(g(i, s), c(i)), items)],
    source="Fubini's theorem, for a product of functions of one coordinate each",
)
tail_formula = cited(
    "fact.tail",
    converges(integrate_over_space(f(z) * density(z)), integrate_half_line(tail(s))),
    [
        *positive_dimension,
        every(both(f(z) >= 0, density(z) >= 0), z),
        every(
            implies(s > 0, converges(integrate_over_space(when(f(z) > s) * density(z)), tail(s))), s
        ),
        integrable(integrate_half_line(tail(s))),
    ],
    source="The tail formula for a mean",
)
translation_invariance = cited(
    "fact.translation",
    converges(integrate_over_space(f(at(i, z(i) + shift(i)))), integrate_over_space(f(z))),
    [*positive_dimension, is_d_dimensional(shift(i)), integrable(integrate_over_space(f(z)))],
    source="Translation of an integral",
)
reflected_noise = when(Eq(i, j), -z(i), z(i))
reflection_invariance = cited(
    "fact.reflection",
    converges(integrate_over_space(f(at(i, reflected_noise))), integrate_over_space(f(z))),
    [between(1, j, d), integrable(integrate_over_space(f(z)))],
    source="Reflection of an integral in one coordinate",
)


@claim("laplace.positive", both(has_value(q(z)), q(z) > 0), positive_dimension, about=q(z))
def density_positivity(p: Proof) -> None:
    """The density q is a positive constant times an exponential."""
    p.show(by=unfold(q))


@claim(
    "laplace.sup_norm",
    every(Abs(z(i)) <= sup_norm(z), items),
    positive_dimension,
    about=sup_norm(z),
)
def sup_norm_coordinate_bound(p: Proof) -> None:
    """The sup-norm bounds the absolute value of each coordinate."""
    p.show(by=[unfold(sup_norm), axiom("maximum_above")(f=at(i, Abs(z(i))), lo=1, hi=d)])


@claim(
    "ftpl.4.density",
    q(at(i, z(i) + shift(i))) <= exp(Sum(Abs(shift(i)), items)) * q(z),
    positive_dimension,
)
def density_ratio_bound(p: Proof) -> None:
    """Apply the triangle inequality in the exponent of q."""
    p.have(Sum(Abs(z(i)), items) <= Sum(Abs(z(i) + shift(i)) + Abs(shift(i)), items))
    p.show(by=unfold(q))


# ---- Integrals on the half-line ----


def _prove_improper_integral(
    p: Proof,
    body: Expr,
    lower_limit: Expr,
    primitive: Expr,
    limit: Expr,
    rate: Expr,
    by: Reasons = (),
) -> None:
    """Prove the integral, given 0 <= limit - primitive <= rate/(s - lower_limit)."""
    integral_value = limit - primitive.subs(s, lower_limit)
    with p.fix(end), p.suppose(lower_limit < end):
        partial_integral = Integral(body, (s, lower_limit, end))
        p.have(
            converges(partial_integral, primitive.subs(s, end) - primitive.subs(s, lower_limit)),
            by=antiderivative(s, primitive),
        )
        p.have(between(0, limit - primitive.subs(s, end), rate / (end - lower_limit)), by=by)
        p.have(
            both(
                integrable(partial_integral),
                partial_integral <= integral_value,
                (integral_value - partial_integral) * (end - lower_limit) <= rate,
            )
        )
    p.show(by=axiom("ray_limit")(f=at(s, body), a=lower_limit, y=integral_value, c=rate))


@claim(
    "laplace.exponential", converges(Integral(exp(-s), (s, start, oo)), exp(-start)), [start >= 0]
)
def exponential_tail_integral(p: Proof) -> None:
    """The tail probability of the exponential distribution."""
    _prove_improper_integral(p, exp(-s), start, -exp(-s), 0, 1)


@claim(
    "laplace.first_moment",
    converges(Integral((s - start) * exp(-s), (s, start, oo)), exp(-start)),
    [start >= 0],
)
def exponential_first_moment(p: Proof) -> None:
    """The exponential distribution is memoryless and has mean 1."""
    _prove_improper_integral(p, (s - start) * exp(-s), start, -(1 + s - start) * exp(-s), 0, 3)


exponential_cdf = 1 - exp(-s)


@claim("laplace.bernoulli", between(1 - k * u, (1 - u) ** k, 1), [between(0, u, 1), k >= 1])
def bernoulli_inequality(p: Proof) -> None:
    """Bernoulli's inequality."""
    with p.induct(k, 1, p.goal):
        p.have(Eq((1 - u) ** (k + 1), (1 - u) * (1 - u) ** k))


@claim(
    "laplace.record",
    converges(integrate_half_line(exponential_cdf**k * exp(-s)), 1 / (k + 1)),
    [k >= 1],
)
def exponential_maximum_probability(p: Proof) -> None:
    """The probability that one exponential variable exceeds k independent others."""
    _prove_improper_integral(
        p,
        exponential_cdf**k * exp(-s),
        0,
        exponential_cdf ** (k + 1) / (k + 1),
        1 / (k + 1),
        1,
        by=bernoulli_inequality(u=exp(-end), k=k + 1),
    )


@claim(
    "laplace.tails",
    converges(integrate_half_line(1 - exponential_cdf**d), harmonic),
    positive_dimension,
)
def sup_norm_tail_integral(p: Proof) -> None:
    """Induction on d: coordinate d + 1 adds 1/(d + 1) to the integral."""
    p.have(converges(integrate_half_line(exp(-s)), 1), by=exponential_tail_integral(start=0))
    with p.induct(d, 1, p.goal):
        p.have(
            converges(integrate_half_line(exponential_cdf**d * exp(-s)), 1 / (d + 1)),
            by=exponential_maximum_probability(k=d),
        )
        split_integral = integrate_half_line(1 - exponential_cdf**d) + integrate_half_line(
            exponential_cdf**d * exp(-s)
        )
        p.have(
            converges(integrate_half_line(1 - exponential_cdf ** (d + 1)), split_integral),
            by=integrand(s, 1 - exponential_cdf**d, exponential_cdf**d * exp(-s)),
        )


# ---- Means ----


@claim(
    "laplace.independent",
    converges(E_Z(Product(g(i, z(i)), items)), Product(c(i), items)),
    [*positive_dimension, every(has_line_integral(g(i, s) * exp(-Abs(s)) / 2, c(i)), items)],
)
def coordinate_independence(p: Proof) -> None:
    """The density factorises, so the coordinates are independent."""
    factor = g(i, z(i)) * exp(-Abs(z(i))) / 2
    half, unweighted_product = Rational(1, 2), Product(g(i, z(i)), items)
    factorisation = product_of_exponentials(c=half, f=at(i, g(i, z(i))), g=at(i, -Abs(z(i))), hi=d)
    with p.fix(items):
        negative_branch = g(i, -s) * exp(-Abs(s)) / 2
        reflected_integral = integrate_half_line(g(i, -s) * exp(-Abs(-s, evaluate=False)) / 2)
        p.have(
            converges(reflected_integral, integrate_half_line(negative_branch)),
            by=integrand(s, negative_branch),
        )
    p.have(
        every(Eq(Product(factor, items), unweighted_product * q(z)), z),
        by=[factorisation, unfold(q)],
    )
    p.have(
        converges(integrate_over_space(Product(factor, items)), Product(c(i), items)),
        by=fubini(g=at(i, at(s, g(i, s) * exp(-Abs(s)) / 2))),
    )
    p.show(by=integrand(z, Product(factor, items)))


@claim("laplace.unit", converges(integrate_half_line(exp(-Abs(s)) / 2), Rational(1, 2)))
def half_line_mass(p: Proof) -> None:
    """Each half-line has probability 1/2."""
    p.show(by=[exponential_tail_integral(start=0), integrand(s, exp(-s) / 2)])


@claim("laplace.total", converges(E_Z(1), 1), positive_dimension)
def density_normalisation(p: Proof) -> None:
    """q is a probability density."""
    p.have(Eq(Product(1, items), 1), by=constant_product(c=1, hi=d))
    p.have(
        converges(E_Z(Product(1, items)), 1),
        by=[half_line_mass, coordinate_independence(g=at(i, at(s, 1)), c=at(i, 1))],
    )
    p.show(by=integrand(z, Product(1, items) * q(z)))


@claim(
    "laplace.coordinate",
    converges(E_Z(h(z(j))), u),
    [between(1, j, d), has_line_integral(h(s) * exp(-Abs(s)) / 2, u)],
)
def coordinate_marginal(p: Proof) -> None:
    """The marginal distribution of each coordinate is the univariate Laplace distribution."""
    factor, factor_mean, is_coordinate_j = (
        when(Eq(i, j), h(s), 1),
        when(Eq(i, j), u, 1),
        when(Eq(i, j)),
    )
    p.have(half_line_mass.statement.conclusion, by=half_line_mass)
    with p.fix(items):
        for sign in (1, -1):
            weighted_density, line_density = h(sign * s) * exp(-Abs(s)) / 2, exp(-Abs(s)) / 2
            half_line_integral = integrate_half_line(factor.subs(s, sign * s) * line_density)
            p.have(
                converges(
                    half_line_integral,
                    is_coordinate_j * integrate_half_line(weighted_density)
                    + (1 - is_coordinate_j) / 2,
                ),
                by=integrand(
                    s, is_coordinate_j * weighted_density, (1 - is_coordinate_j) * line_density
                ),
            )
        p.have(has_line_integral(factor * exp(-Abs(s)) / 2, factor_mean))
    product = Product(factor.subs(s, z(i)), items)
    p.have(Eq(Product(factor_mean, items), u), by=one_factor(f=at(i, u), lo=1, hi=d))
    p.have(
        converges(E_Z(product), u),
        by=coordinate_independence(g=at(i, at(s, factor)), c=at(i, factor_mean)),
    )
    p.have(every(Eq(product, h(z(j))), z), by=one_factor(f=at(i, h(z(i))), lo=1, hi=d))
    p.show(by=integrand(z, product * q(z)))


@claim("laplace.centred", converges(E_Z(z(j)), 0), [between(1, j, d)])
def coordinate_mean(p: Proof) -> None:
    """Each coordinate has mean zero."""
    for coefficient in (Rational(1, 2), Rational(-1, 2)):
        p.have(
            converges(integrate_half_line(coefficient * s * exp(-Abs(s))), coefficient),
            by=[exponential_first_moment(start=0), integrand(s, coefficient * s * exp(-s))],
        )
    p.show(by=coordinate_marginal(h=at(s, s), u=0))


@claim("laplace.excess", converges(E_Z(Max(z(j) - u, 0)), exp(-u) / 2), [between(1, j, d), u >= 0])
def mean_excess(p: Proof) -> None:
    """The expected excess of a coordinate over a threshold u >= 0 is exp(-u)/2."""
    positive_branch, negative_branch = (Max(sign * s - u, 0) * exp(-Abs(s)) / 2 for sign in (1, -1))
    p.have(converges(integrate_half_line(negative_branch), 0), by=integrand(s, 0))
    p.have(converges(Integral(positive_branch, (s, 0, u)), 0), by=integrand(s, 0))
    p.have(
        converges(Integral(positive_branch, (s, u, oo)), exp(-u) / 2),
        by=[exponential_first_moment(start=u), integrand(s, (s - u) * exp(-s) / 2)],
    )
    p.have(
        converges(integrate_half_line(positive_branch), exp(-u) / 2),
        by=axiom("ray_split")(f=at(s, positive_branch), a=0, b=u),
    )
    p.show(by=coordinate_marginal(h=at(s, Max(s - u, 0)), u=exp(-u) / 2))


@claim(
    "laplace.symmetric",
    converges(E_Z(f(at(i, reflected_noise))), E_Z(f(z))),
    [between(1, j, d), integrable(E_Z(f(z)))],
)
def reflection_symmetry(p: Proof) -> None:
    """The distribution is invariant under a sign change of one coordinate."""
    reflected_integrand = f(at(i, reflected_noise)) * q(at(i, reflected_noise))
    with p.fix(z):
        p.have(Eq(Sum(Abs(reflected_noise), items), Sum(Abs(z(i)), items)))
        p.have(Eq(q(at(i, reflected_noise)), q(z)), by=unfold(q))
    p.have(
        converges(integrate_over_space(reflected_integrand), E_Z(f(z))),
        by=reflection_invariance(f=at(z, f(z) * q(z))),
    )
    p.show(by=integrand(z, reflected_integrand))


coordinate_indicator = when(Abs(z(i)) <= u)


@claim(
    "laplace.cube",
    Eq(Product(coordinate_indicator, items), when(sup_norm(z) <= u)),
    positive_dimension,
)
def cube_indicator_factorisation(p: Proof) -> None:
    """The sup-norm is at most u if and only if every |z_i| is at most u."""
    with p.suppose(sup_norm(z) <= u):
        p.chain(Product(coordinate_indicator, items)).eq(
            Product(1, items),
            by=[
                equal_products(f=at(i, coordinate_indicator), g=at(i, 1), lo=1, hi=d),
                sup_norm_coordinate_bound,
            ],
        ).eq(1, by=constant_product(c=1, hi=d))
    with p.suppose(Ne(Product(coordinate_indicator, items), 0)):
        with p.fix((j, 1, d)):
            with p.suppose(Abs(z(j)) > u):
                p.have(
                    Eq(Product(coordinate_indicator, items), 0),
                    by=zero_factor(f=at(i, coordinate_indicator), lo=1, hi=d),
                )
            p.have(Abs(z(j)) <= u)
        p.have(sup_norm(z) <= u, by=unfold(sup_norm))


@claim(
    "laplace.distribution",
    converges(E_Z(when(sup_norm(z) > u)), 1 - (1 - exp(-u)) ** d),
    [*positive_dimension, u > 0],
)
def sup_norm_tail_probability(p: Proof) -> None:
    """The probability that some |z_i| exceeds u, by independence of the coordinates."""
    truncated_density, probability = when(Abs(s) <= u) * exp(-Abs(s)) / 2, 1 - exp(-u)
    p.have(converges(Integral(exp(-s), (s, 0, u)), probability), by=antiderivative(s, -exp(-s)))
    p.have(
        converges(Integral(truncated_density, (s, 0, u)), probability / 2),
        by=integrand(s, exp(-s) / 2),
    )
    p.have(converges(Integral(truncated_density, (s, u, oo)), 0), by=integrand(s, 0))
    p.have(
        converges(integrate_half_line(truncated_density), probability / 2),
        by=axiom("ray_split")(f=at(s, truncated_density), a=0, b=u),
    )
    reflected_density = when(Abs(-s, evaluate=False) <= u) * exp(-Abs(s)) / 2
    p.have(
        converges(integrate_half_line(reflected_density), probability / 2),
        by=integrand(s, truncated_density),
    )
    p.have(
        converges(E_Z(Product(coordinate_indicator, items)), probability**d),
        by=[
            coordinate_independence(g=at(i, at(s, when(Abs(s) <= u))), c=at(i, probability)),
            constant_product(c=probability, hi=d),
        ],
    )
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    p.show(
        by=[
            cube_indicator_factorisation,
            integrand(z, q(z), -Product(coordinate_indicator, items) * q(z)),
        ]
    )


@claim("ftpl.2.sup_norm", converges(E_Z(sup_norm(z)), harmonic), positive_dimension)
def expected_sup_norm(p: Proof) -> None:
    """Integrate the tail probability of the sup-norm."""
    with p.fix(z):
        p.chain(0).le(Abs(z(1))).le(sup_norm(z))
    p.have(
        converges(integrate_half_line(1 - exponential_cdf**d), harmonic), by=sup_norm_tail_integral
    )
    with p.fix(u), p.suppose(u > 0):
        p.have(sup_norm_tail_probability.statement.conclusion, by=sup_norm_tail_probability)
    p.show(by=tail_formula(f=sup_norm, density=q, tail=at(s, 1 - exponential_cdf**d)))


@claim("ftpl.2.harmonic", harmonic <= 1 + log(d), positive_dimension)
def harmonic_bound(p: Proof) -> None:
    """Induction on d, using 1/(d + 1) <= log(d + 1) - log(d)."""
    with p.induct(d, 1, p.goal):
        p.have(1 / (d + 1) <= log(d + 1) - log(d))


@claim(
    "laplace.linear",
    converges(
        integrate_over_space(Sum(row(j, z), (j, 1, k))),
        Sum(integrate_over_space(row(j, z)), (j, 1, k)),
    ),
    [k >= 0, every(integrable(integrate_over_space(row(j, z))), (j, 1, k))],
)
def integral_linearity(p: Proof) -> None:
    """Integration commutes with a finite sum of integrable functions."""
    partial_sum, extended_sum = Sum(row(j, z), (j, 1, i)), Sum(row(j, z), (j, 1, i + 1))
    induction_hypothesis = converges(
        integrate_over_space(partial_sum), Sum(integrate_over_space(row(j, z)), (j, 1, i))
    )
    with p.induct(i, 0, implies(i <= k, induction_hypothesis)), p.suppose(i + 1 <= k):
        p.have(
            every(Eq(extended_sum, partial_sum + row(i + 1, z)), z),
            by=axiom("sum_step")(f=at(j, row(j, z)), lo=1, hi=i),
        )
        p.have(
            converges(
                integrate_over_space(extended_sum),
                Sum(integrate_over_space(row(j, z)), (j, 1, i + 1)),
            ),
            by=integrand(z, partial_sum, row(i + 1, z)),
        )
