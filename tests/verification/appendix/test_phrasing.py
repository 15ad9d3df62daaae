"""A statement's English gives all its hypotheses, or is rejected."""

import pytest

from combband.prover.checker.claim_input import build_statement
from combband.verification.appendix.phrasing import read_lemma_parts

SUM = r"$\sum_{t=1}^T a_t \ge 0$"


def read_statements(text):
    """Return each part of `text` as "conclusion | hypotheses", without the sort declarations."""
    parts = [build_statement(p.claim, p.given, [], "latex") for p in read_lemma_parts(text)]
    return [
        f"{claim} | {'; '.join(a for a in given if '->' not in a and a != 'T is an integer')}"
        for claim, given, _ in (statement.format_parts() for statement in parts)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("For $x > 0$, $y < 1$, $y < x + 2$.", ["y < x + 2 | 0 < x; y < 1"]),
        ("Every $x > 0$ satisfies $x < 2c$, where $c = x$.", ["x < 2*c | 0 < x; c == x"]),
        ("Let $x > 0$ satisfy $x^2 < 1$. Then $x < 1$.", ["x < 1 | 0 < x; x**2 < 1"]),
        ("$x^2 < 1$ holds whenever $x > 0$ and $2x < 1$.", ["x**2 < 1 | 0 < x; 2*x < 1"]),
        ("If $x > 0$, then for all $y > x$, $2y > 0$.", ["0 < 2*y | 0 < x; x < y"]),
        ("Let $x > 0$. Then, for any $y > x$, we have $2y > 0$.", ["0 < 2*y | 0 < x; x < y"]),
        (
            "For an integer $k > 0$ and $x > 0$, $kx > 0$.",
            ["0 < k*x | k is an integer; 0 < k; 0 < x"],
        ),
        ("For positive $a$ and $b$, $ab > 0$.", ["0 < a*b | 0 < a; 0 < b"]),
        ("For $x > 0$, $2x > 0$. For $x < 0$, $2x < 0$.", ["0 < 2*x | 0 < x", "2*x < 0 | x < 0"]),
        ("For $x > 0$, $2x > 0$. Moreover, $3x > 0$.", ["0 < 2*x | 0 < x", "0 < 3*x | 0 < x"]),
        ("Let $x > 0$ be fixed. Then $2x > 0$.", ["0 < 2*x | 0 < x"]),
        ("We have $2c > 1$. Here $c = 1$.", ["1 < 2*c | c == 1"]),
    ],
)
def test_phrasing_gives_hypotheses(text, expected):
    assert read_statements(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Let $a_1, \dots, a_T$ be non-negative real numbers.", "for all i=1..T: 0 <= a(i)"),
        (r"Let $(a_t)_{t=1}^T$ be a sequence of positive reals.", "for all i=1..T: 0 < a(i)"),
        (
            r"Let $\{a_t\}_{t \ge 1}$ be a positive sequence.",
            "for all integer i: 1 <= i => 0 < a(i)",
        ),
        (
            r"Let $a = (a_1, \dots, a_T)$ be a probability vector.",
            "for all i=1..T: 0 <= a(i); sum(a(i), i=1..T) == 1",
        ),
        (r"Suppose that $a_t > 0$ for all $t \in [T]$.", "for all i=1..T: 0 < a(i)"),
        (r"Assume that for every $t \le T$, we have $a_t > 0$.", "for all i=1..T: 0 < a(i)"),
        (r"Let $a_t > 0$ for $t = 1, \ldots, T$.", "for all i=1..T: 0 < a(i)"),
        (
            r"Let $a_1, \dots, a_T$ be a non-increasing sequence.",
            "for all i=1..(T - 1): a(i + 1) <= a(i)",
        ),
    ],
)
def test_sequence_phrasing_gives_quantified_hypothesis(text, expected):
    assert read_statements(f"{text} Then {SUM}.") == [f"0 <= sum(a(i), i=1..T) | {expected}"]


@pytest.mark.parametrize(
    "text",
    [
        "Let $x$ be small. Then $x^2 < 1$.",
        "Let $n$ be an even integer. Then $n^2 > 1$.",
        "We have $x^2 < 1$ for some $x > 0$.",
        "$x^2 < 1$ if and only if $x < 1$.",
        "For $x > 0$, $x^2 < 1$ or $x > 1$.",
        "For $x > 0$, $x^2 < 1$ unless $x > 1$.",
        r"Suppose that $c \le x$ for all $x > 1$. Then $2c \le 2$.",
        "We have $2x > 0$ for $x > 0$, and $2x < 0$ for $x < 0$.",
        "For all $x > 0$, $cx < 1$. Then $2c < 1$.",
        "Suppose that $x > 1$ if $y > 0$. Then $2x > 1$.",
        "For $x > 0$, $xy < 1$, $y < x + 2$.",
        "For $x > 0$, we have $2x > 0$ and, if $x < 1$, $x^2 < x$.",
        r"Let $\eta$ be a learning rate. Then $2\eta > 0$.",
        "Let $x > 0$.",
    ],
)
def test_statement_that_may_hide_hypothesis_is_rejected(text):
    with pytest.raises(ValueError, match=r"not understood|xistential|conclusion|hypothesis"):
        read_statements(text)
