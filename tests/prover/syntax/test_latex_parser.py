"""LaTeX means what its plain transcription does, or raises an error that gives its position."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from flint import fmpq

import combband as cb
from combband.prover.checker.claim_input import (
    build_statement,
    parse_statement,
)
from combband.prover.checker.evaluator import UndefinedValueError, is_satisfied
from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import LimitExceededError
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.terms import (
    INT,
    REAL,
    apply_function,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)
from combband.prover.syntax.latex_printer import LatexPrinter
from combband.prover.syntax.syntax_tree import ParseError

CLAIMS = [
    (r"\frac12 x \leqslant \tfrac{a}{b}\,c.", "x/2 <= a/b*c"),
    (r"2ab^2 - \sqrt[3]{x} > e^{-x} \cdot \pi", "2*a*b^2 - x^(1/3) > exp(-x)*pi"),
    (r"\ln^2 x \log_2 T \ne \log\log x^2", "log(x)^2*log2(T) != log(log(x^2))"),
    (r"\log(2)\sqrt x < \exp\bigl\{x\bigr\}^2", "log(2)*sqrt(x) < exp(x)^2"),
    (r"||x| - |y|| \le |x||y| + \left|x\right|", "||x| - |y|| <= |x|*|y| + |x|"),
    (r"2x \wedge 1 \le \max\{a, b, (c)_+\}", "min(2*x, 1) <= max(a, b, max(c, 0))"),
    (r"\lfloor x/2 \rfloor \le \lceil {a \over b} \rceil", "floor(x/2) <= ceil(a/b)"),
    (r"\hat\ell_t^2 + \eta_0 < \mu^* \Delta_{\min}", "ellhat_t^2 + eta_0 < mu_star*Delta_min"),
    (r"p(1-p) &\le a \\ &\overset{(a)}{=} b \label{x}", "p*(1-p) <= a = b"),
    (r"\sum_{t=1}^T a_t b + c \ge 0", "sum(a[t]*b, t=1..T) + c >= 0"),
    (r"\sum_{t \in [T]} \sum_{s<t} a_s > 0", "sum(sum(a[s], s=1..t-1), t=1..T) > 0"),
    (r"\sum_{1 \le i < j \le n} a_{ij} > 0", "sum(sum(a[i, j], i=1..j-1), j=1..n) > 0"),
    (r"\prod_{i=1}^n a_i \prod_i b_i > 0", "prod(a[i], i=1..n)*prod(b[i], i=1..n) > 0"),
    (
        r"\min_{i \in [K]} x_i \le \max_{1 \le i \le K} x_i",
        "min(x[i], i=1..K) <= max(x[i], i=1..K)",
    ),
    (r"a_1 + a_2 + \dots + a_n \ge a_n", "sum(a[i], i=1..n) >= a[n]"),
    (r"e^x > x^2, \qquad x \ge 0", "exp(x) > x^2 for all x >= 0"),
]


@pytest.mark.parametrize(("latex", "plain"), CLAIMS)
def test_latex_equals_plain_transcription(latex, plain):
    actual = build_statement(latex, [], [], "latex").formula
    assert has_same_normal_form(actual, build_statement(plain, [], [], "plain").formula)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([r"x, y \in (0,1]"], "0 < x; x <= 1; 0 < y; y <= 1"),
        (["x in [0, oo)", "y, z > 0"], "0 <= x; 0 < y; 0 < z"),
        (["0 < x, y < 1"], "0 < x; x < 1; 0 < y; y < 1"),
        ([r"x > 0 \quad y > 0"], "0 < x; 0 < y"),
        ([r"k \in \mathbb{N}^*"], "k is an integer; 0 < k"),
        ([r"k \in \{2, 3, \dots\}"], "k is an integer; 2 <= k"),
        ([r"a_{t+1} \le a_t"], "for all integer i: 1 <= i => a(i + 1) <= a(i)"),
        ([r"a_t > 0", r"t \in [T]"], "for all i=1..T: 0 < a(i)"),
        ([r"a_t > 0 \quad \forall t = 0, \dots, T"], "for all i=0..T: 0 < a(i)"),
        ([r"a_1, \ldots, a_T > 0"], "for all i=1..T: 0 < a(i)"),
        (["a[t] > 0 for t=1..T"], "for all i=1..T: 0 < a(i)"),
        ([r"a \in [0, \infty)^T"], "for all i=1..T: 0 <= a(i)"),
        ([r"a_1 \ge \dots \ge a_T > 0"], "for all i=1..(T - 1): a(i + 1) <= a(i); 0 < a(T)"),
        ([r"a_T \le 1"], "a(T) <= 1"),
    ],
)
def test_hypotheses_are_read_by_convention(given, expected):
    is_latex = "\\" in "".join(given)
    claim = r"\sum_{t=1}^T a_t \ge 0" if is_latex else "sum(a[t], t=1..T) >= 0"
    hypotheses = build_statement(claim, given, []).format_parts()[1]
    assert hypotheses[:2] == ["T is an integer", "a: int -> real"]
    assert "; ".join(hypotheses[2:]) == expected


@pytest.mark.parametrize(
    ("before", "after", "fragments"),
    [
        ("1 < ", "a/bc", [r"\frac{a}{b c}", r"\frac{a}{b} c"]),
        ("1 < ", r"\log x y", [r"\log(x y)", r"(\log x) y"]),
        ("1 < ", r"\ln T/\delta", [r"\ln(T /\delta)", r"(\ln T) /\delta"]),
        ("f < ", "f(x)", [r"f \cdot (x)", "a function f"]),
        ("1 < ", "g(x + 1)", [r"g \cdot (x + 1)", "a function g"]),
        ("1 < 2^", "10", ["{10}", "{1} 0"]),
        ("1 < ", r"2\frac12", [r"2 + \frac12"]),
        ("1 < ", r"\log(1+x)^2", [r"(\log(1+x))^2", r"\log((1+x)^2)"]),
        ("1 < ", "{a+b}^2", ["(a+b)", "no brackets"]),
        ("1 < ", "eta", [r"\eta", "e t a"]),
        ("1 < ", "1e-3", ["power of 10"]),
        ("1 < ", "x^{(k)}", ["upper index"]),
        ("1 < ", r"a + b \wedge c", [r"(a + b) \wedge (c)"]),
        ("x > ", r"a \wedge y > 0", [r"\land"]),
        ("1 < ", "|2|x| - 1|", ["nested"]),
        ("1 < ", r"\sum_{t=1}^T a_t + b_t", ["inside", "outside"]),
        ("1 < ", r"\prod_{t=1}^T a_t c", ["ambiguous"]),
        (r"1 < \max_{", r"0 \le x \le 1} x", ["integers", "reals"]),
        (r"1 < \sum_{t=1}^", r"\infty a_t", ["infinite sum"]),
        ("1 < ", r"\sum_t a_t", ["range of t"]),
        ("1 < ", r"\mathbb{E}[X]", ["not supported"]),
        ("1 < ", r"\operatorname{kl}(p, q)", ["function kl is not supported"]),
        ("x < ", "1,000", ["comma"]),
        ("1 < ", r"x^{\mathrm{opt}}", ["a power", "label"]),
        ("1 < ", r"\log \sum_{t=1}^T a_t / T", ["inside", "outside"]),
        (r"\pi^2 < 1 \quad \forall ", r"\pi \in [0, 1]", ["the constant", "a variable"]),
        ("1 < (x", "]", ["does not match"]),
        ("x + ", "< 1", ["expected a term"]),
    ],
)
def test_error_shows_readings_and_position(before, after, fragments):
    with pytest.raises(ParseError) as error:
        build_statement(before + after, [], [], "latex")
    assert error.value.position == len(before)
    assert [fragment for fragment in fragments if fragment not in error.value.problem] == []


@pytest.mark.parametrize(
    "text",
    [
        "(" * 3000 + "x" + ")" * 3000,
        r"\sqrt" * 1500 + " x",
        r"\log" * 2000 + " x",
        r"\sum_{t=1}^T " * 700 + "x",
        "x^{" * 2000 + "x" + "}" * 2000,
        "9" * 5000,
        "x + " * 5000 + "x",
    ],
    ids=lambda text: text[:6],
)
def test_oversized_latex_error_states_limit(text):
    with pytest.raises(LimitExceededError, match=r"at most \d+"):
        build_statement(f"{text} < 1", [], [], "latex")


def test_check_selects_syntax_and_preserves_domain():
    assert cb.check(r"\frac{x}{x} = 1").status == "undefined"
    assert cb.check("2ab <= a^2 + b^2", syntax="latex").status == "proved"
    with pytest.raises(ValueError, match="syntax must be"):
        cb.check("x <= x", syntax="tex")


def test_likely_typing_errors_are_noted():
    assert cb.check("2*ab <= a^2 + b^2").notes == ("Here ab is one variable. The product is a*b.",)
    assert "Euler" in parse_statement("e > 2", [], []).notes[0]
    assert "entry 0" in parse_statement("sum(a[t], t=0..T) > 0", ["a[t] > 0"], []).notes[0]
    assert parse_statement("sum(a[t], t=1..T) > eta", ["a[t] > 0"], []).notes == ()


def generate_term(rng, depth, indices=()):
    """Return a random term whose bound variables are among `indices`."""
    if depth == 0:
        entries = [apply_function(make_variable("a", (INT, REAL)), i) for i in indices]
        variables = [make_variable(name) for name in ("x", "eta", "muhat", "y_0")]
        numbers = [make_number(fmpq(p, q)) for p, q in ((2, 1), (-3, 1), (12, 5))]
        return rng.choice([*variables, *numbers, make_term("pi"), *entries, *entries])
    a, b = (generate_term(rng, rng.randrange(depth), indices) for _ in range(2))
    match rng.randrange(10):
        case 0:
            index = make_variable(f"i{depth}", INT)
            entry = apply_function(make_variable("a", (INT, REAL)), index)
            body = s.add(entry, generate_term(rng, depth - 1, (*indices, index)))
            operator = rng.choice(["sum", "product", "maximum"])
            return make_term(operator, s.ONE, make_variable("n", INT), make_lambda(index, body))
        case 1:
            return apply_function(s.STANDARD_FUNCTIONS[rng.choice(["Abs", "ceiling", "cosh"])], a)
        case 2:
            return apply_function(s.STANDARD_FUNCTIONS[rng.choice(["Min", "Max"])], a, b)
        case 3:
            return rng.choice([s.exp, s.log, s.inverse, s.neg])(a)
        case 4:
            return s.power(a, rng.choice([s.HALF, make_number(2), make_variable("x")]))
    return rng.choice([s.add, s.sub, s.mul, s.mul])(a, b)


def test_printed_term_parses_to_same_term_and_domain():
    rng, identical_count, undefined_count = Random(0), 0, 0
    for _ in range(400):
        expected = s.le(generate_term(rng, 3), generate_term(rng, 2))
        text = LatexPrinter([expected], abbreviate=False).format_term(expected)
        actual = build_statement(text, [r"x, \eta, \hat\mu, y_0 \in \mathbb{R}"], []).conclusion
        identical_count += actual is expected
        # The printer reorders factors, so the terms are compared in normal form.
        assert has_same_normal_form(actual, expected), text
        for _ in range(0 if r"^{n}" in text or r"\le n" in text else 8):
            point = {v: fmpq(rng.choice([-1, 0, 0, 2])) for v in sorted(expected.free, key=str)}
            assert is_defined(actual, point) == is_defined(expected, point), (text, point)
            undefined_count += not is_defined(expected, point)
    assert identical_count > 100
    assert undefined_count > 100


def is_defined(p, point):
    with suppress(UndefinedValueError):
        return is_satisfied(build_definedness_condition(p), point)
    return False


def test_mutated_latex_parses_or_raises_value_error():
    rng, outcome_counts, messages = Random(0), Counter(), []
    insertions = [
        *"(){}[]|,.:_^!'/-+=<1 xte\\\0\ud800\n",
        *(
            r"\dots",
            r",\dots,",
            r"\in",
            r"\forall",
            r"\sum",
            r"\log",
            r"\frac",
            r"\infty",
            r"\quad",
        ),
        *(r"\mathbb{N}", r"\hat", r"\text{ if }", r"\implies", r"\{", r"\}", r"\wedge", "{}", ""),
    ]
    seeds = [latex for latex, _ in CLAIMS]
    seeds += [
        r"0 < a_1 \le \dots \le a_n",
        r"a_1, \dots, a_n \in [0,1]",
        r"a_t > 0 \forall t \in [T]",
    ]
    for _ in range(3000):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(text))
            text = text[:start] + rng.choice(insertions) + text[start + rng.randrange(3) :]
        try:
            build_statement(text, [text] * rng.randrange(2), [], "latex")
        except ValueError as error:
            outcome_counts[type(error)] += 1
            messages.append(str(error))
        else:
            outcome_counts["parsed"] += 1
    assert all(message.replace("\n", "").isprintable() for message in messages)
    assert outcome_counts["parsed"] > 150
    assert outcome_counts[ParseError] > 1500
