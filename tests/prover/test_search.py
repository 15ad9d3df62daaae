"""Each effort level proves its class of claims from the given facts, and no false claim."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sympy
from sympy.parsing.sympy_parser import parse_expr

from combband.prover.kernel import rules
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.terms import INT, REAL
from combband.prover.search import Effort, find_proof
from combband.prover.syntax import from_sympy, sympy_dsl

DSL_FUNCTIONS = "Eq Ne both between implies when xlogx"
SYMPY_FUNCTIONS = "E pi exp log sqrt Abs Min Max floor ceiling cosh sinh tanh Or Sum"
PARSER_NAMESPACE = {
    **{name: getattr(sympy_dsl, name) for name in DSL_FUNCTIONS.split()},
    **{name: getattr(sympy, name) for name in SYMPY_FUNCTIONS.split()},
    "f": sympy_dsl.functions("f", REAL),
    "row": sympy_dsl.functions("row", INT),
    "false": sympy_dsl.both(sympy_dsl.Ne(0, 0)),
}


def parse_formula(text, integers="d i j k m n"):
    """Parse `text` to a term; the names in `integers` are integers, and the others reals."""
    symbols = {
        name: (sympy_dsl.integers if name in integers.split() else sympy_dsl.reals)(name)
        for name in re.findall(r"[A-Za-z]\w*", text)
    }
    return from_sympy.to_term(parse_expr(text, symbols | PARSER_NAMESPACE))


def can_prove(claim, effort):
    """Return whether the search proves `claim`, which is written `fact; fact |- goal`."""
    hypotheses, _, goal = claim.rpartition("|-")
    facts = [
        rules.assume(parse_formula(text.strip())) for text in hypotheses.split(";") if text.strip()
    ]
    goal = parse_formula(goal.strip())
    theorem = find_proof(goal, facts, effort)
    if theorem is not None:
        assert theorem.conclusion is goal
        assert theorem.hypotheses <= {fact.conclusion for fact in facts}
    return theorem is not None


QUICK_CLAIMS = """
1 <= m; m <= d |- 0 < d/m
0 <= i; i < n + 1 |- both(1 <= i + 1, i + 1 <= n + 1)
0 <= A; 0 <= y; 0 < x |- 0 <= A*y/x
1 <= m; m <= d; 1 <= n |- 0 <= (1 + log(d/m))*d*m*n
1 <= m; m <= d; 1 <= n |- 0 < sqrt(2*m*(1 + log(d/m))/(n*d))
0 < p; b <= a |- p*b <= p*a
Ne(x, 0) |- Eq(y*(x + 1)/x, y + y/x)
0 < x |- Eq((x*y + y)/(x + 1), y)
Eq(i, j) |- Eq(row(i), row(j))
Eq(i, j) |- Eq(Sum(row(i + k), (k, 1, n)), Sum(row(j + k), (k, 1, n)))
Eq(a, 2*b); 0 < b |- 0 < 1/a
2*i <= 3 |- i <= 1
0 <= i; Ne(i, 0) |- 1 <= i
i < j; j < i + 1 |- false
x < y; y < x |- 1 < z
implies(0 < x, 0 < y); 1 < x |- 0 <= y
Or(x < 0, y < 0); 0 <= y |- x < 0
0 < x |- Ne(x*exp(y), 0)
0 < x; 0 < y |- 0 < Min(x, y)
0 <= z |- 0 <= z*Abs(x)*Max(y, 0)
0 <= when(x < y)
0 <= x; 0 <= k |- 0 <= x**k
0 <= b |- 0 <= 1 - exp(-b)
0 < x |- 1 <= ceiling(1/x)
x <= ceiling(x)
between(7, E**2, 8)
0 <= x |- 0 <= (E**2 - 3)*x
x < 0 |- 1/x < 0
0 < x |- -1 < -Min(x, 1/2)
"""

NORMAL_CLAIMS = """
0 <= x; x <= 1; 0 < s |- x*(1 - x)**s <= x*exp(-s*x)
0 <= x; x <= 1; 0 < s |- x*exp(-s*x) <= 1/(E*s)
0 < s |- 1/(E*s) <= 1/(2*s)
0 < eta; 1 <= m; eta*m <= 1 |- eta*m*ceiling(1/(eta*m)) <= 2
0 < eta*m; eta*m <= 1 |- eta*m*ceiling(1/(eta*m)) <= 2
0 < eta; 1 <= m; Eq(k, ceiling(1/(eta*m))); 1 <= d |- d/(2*k) <= d*m*eta/2
1 <= n |- 1/(n + 1) <= log(n + 1) - log(n)
1 <= m; m <= d |- (1 + m/d)**d <= exp(m)
0 <= i; i <= m; m <= d; 1 <= m |- (m/d)**m <= (m/d)**i
1 <= m; m <= d |- Eq((E*d/m)**m, exp(m)/(m/d)**m)
1 <= m; m <= d; 1 <= k; k <= (E*d/m)**m |- log(k) <= m*log(E*d/m)
0 <= x; 0 < c |- x - xlogx(x) <= c + x*log(1/c)
0 <= x; x <= 1 |- xlogx(x) <= 0
0 < a; 0 < b; Eq(eta, sqrt(2*a/b)) |- Eq(a/eta + eta*b/2, sqrt(2*a*b))
1 <= m; m <= d; 1 <= n; Eq(eta, sqrt(2*m*(1 + log(d/m))/(n*d))) \
    |- m*(1 + log(d/m))/eta + eta*n*d/2 <= sqrt(2*n*m*d*(1 + log(d/m)))
1 <= m; m <= d; 1 <= n; Eq(eta, sqrt(2*(1 + log(d))/((1 + E**2)*d*n))) \
    |- Eq(m*(1 + log(d))/eta + (1 + E**2)*d*n*m*eta/2, m*sqrt(2*(1 + E**2)*n*d*(1 + log(d))))
1 <= m; m <= d; 1 <= n; Eq(eta, sqrt(2*(1 + log(d))/((1 + E**2)*d*n))); 1 < eta*m \
    |- m*n <= m*sqrt(2*(1 + E**2)*n*d*(1 + log(d)))
1 <= m; m <= d; 1 <= n; 1 <= k; Eq(eta, sqrt(log(k)/(3*d*n))); 1 < eta*d \
    |- m*n <= 2*m*sqrt(3*d*n*log(k))
1 <= m; m <= d; 1 <= n; 0 <= L; L <= m*M |- 2*m*sqrt(3*d*n*L) <= m*sqrt(m)*sqrt(12*d*n*M)
1 <= m; m <= d; 1 <= n; 1 <= k; log(k) <= m*log(E*d/m) \
    |- 2*m*sqrt(3*d*n*log(k)) <= m*sqrt(m)*sqrt(12*d*n*log(E*d/m))
1 <= i; i <= m; m <= d |- i*(1 + log(d/i)) <= m*(1 + log(d/m))
1 <= m; m <= j; j <= d |- m*(1 + log(j/m)) <= m*(1 + log(d/m))
0 <= a; a <= 1 |- exp(2*a) <= E**2
P*Q*S*T <= (P**2*S**2 + Q**2*T**2)/2
0 <= k |- Eq((1 - p)**(k + 1), (1 - p)*(1 - p)**k)
0 <= k; p <= 1 |- Eq((1 - p)**(k + 1), (1 - p)*(1 - p)**k)
0 <= k; 0 <= p; p <= 1 |- (1 - p)**k <= 1
0 <= b |- b*exp(-b) <= 1
0 <= b |- b**2*exp(-b) <= 4
0 <= i; i <= 1 |- Eq(i*i, i)
0 <= i; i <= 1; 0 <= y; y <= 1; 0 < x |- x*(i*y/x)**2 <= i/x
a <= b; b <= a |- Eq(f(a), f(b))
0 < x |- Eq(f(log(x**2)), f(2*log(x)))
Abs(x + y) <= Abs(x) + Abs(y)
0 <= y; y <= 1 |- when(a < b)*y <= 1
Or(x < -1, 1 < x) |- 1 < x**2
Ne(x, 0) |- 0 < x**2
1 <= k; implies(Eq(k, 1), R <= B); implies(1 < d*eta, R <= B); \
    implies(both(2 <= k, d*eta <= 1), R <= B) |- R <= B
implies(between(1, j, n), Eq(P, 0)); implies(Eq(j, n + 1), Eq(f(n + 1), 0)); \
    between(1, j, n + 1); Eq(Q, P*f(n + 1)) |- Eq(Q, 0)
0 <= k; 1 <= j |- Eq(Min(k + 1, j)**2, Min(k, j)**2 + when(k < j)*(2*k + 1))
1 < x*y; 0 < x; x < 1; y < 1 |- false
(a*x + b*y + c*z)**2 <= (a**2 + b**2 + c**2)*(x**2 + y**2 + z**2)
"""

FULL_CLAIMS = """
0 <= Y; 0 < x; 0 < u; 0 < eta |- (x - u)*Y - (u*log(u/x) - u + x)/eta <= eta*x*Y**2/2
0 <= Y; 0 < x; 0 <= u; 0 < eta \
    |- (x - u)*Y - (xlogx(u) - u*log(x) - u + x)/eta <= eta*x*Y**2/2
1 <= k; 0 <= b |- 1 - (1 - exp(-b))**k <= k*exp(-b)
1 <= m; m <= d; 1 <= i; i <= m; i <= j; j <= d |- i*(1 + log(j/i)) <= m*(1 + log(d/m))
0 <= x; x <= 2 |- x**2 + log(1 + x) <= exp(x)
Abs(x) <= 1 |- exp(x) <= 1 + x + x**2
0 < x; x <= 1 |- x*log(x)**2 <= 4/E**2
1 <= n |- log(n + 1) - log(n) <= 1/sqrt(n*(n + 1))
4*x*y <= x**4 + y**4 + 2
0 <= a; 0 <= b; 0 <= c |- 0 <= a*(a - b)*(a - c) + b*(b - a)*(b - c) + c*(c - a)*(c - b)
sqrt((a + c)**2 + (b + e)**2) <= sqrt(a**2 + b**2) + sqrt(c**2 + e**2)
"""

FALSE_CLAIMS = """
0 <= m; m <= d |- 0 < d/m
Eq(x*(y + 1/x), x*y + 1)
x <= 3/2 |- x <= 1
0 <= x |- 0 < sqrt(x)
between(0, E**2, 7)
0 < x |- 0 <= log(x)
x <= y |- Eq(f(x), f(y))
x < y |- false
exp(-x) <= 1 - x + x**2/2
0 <= x; x <= 18/10 |- exp(x) <= 1 + x + x**2
0 <= x |- log(1 + x) < x
Eq((1 - p)**(k + 1), (1 - p)*(1 - p)**k)
"""


def split_lines(block):
    """Return the lines of `block`, without leading and trailing blank lines."""
    return block.strip().splitlines()


@pytest.mark.parametrize("claim", split_lines(QUICK_CLAIMS))
def test_quick_effort_proves_linear_and_sign_claims(claim):
    assert can_prove(claim, Effort.QUICK)


@pytest.mark.parametrize("claim", split_lines(NORMAL_CLAIMS))
def test_normal_effort_proves_algebraic_claims(claim):
    assert can_prove(claim, Effort.NORMAL)


@pytest.mark.parametrize("claim", split_lines(FULL_CLAIMS))
def test_full_effort_proves_calculus_and_polynomial_claims(claim):
    assert can_prove(claim, Effort.FULL)


@pytest.mark.parametrize("claim", split_lines(FALSE_CLAIMS))
def test_false_claims_are_not_proved(claim):
    assert not can_prove(claim, Effort.FULL)


@pytest.mark.parametrize("text", ["(1 - x)**k <= x**y/log(1 + x)", "xlogx(x) <= sqrt(x/(1 + y))"])
def test_quick_effort_proves_definedness_conditions(text):
    facts = [rules.assume(parse_formula(fact)) for fact in ("0 < x", "x <= 1", "0 <= k", "0 <= y")]
    assert find_proof(build_definedness_condition(parse_formula(text)), facts, Effort.QUICK)


# The labels of these claims are model-labelled.
LABELLED_CLAIMS = [
    json.loads(line) for line in split_lines(Path(__file__).with_name("claims.jsonl").read_text())
]


def can_prove_record(claim, effort):
    """Return whether the search proves that the `claim` record is both defined and true."""
    goal, *hypotheses = (
        parse_formula(t, " ".join(claim["integers"])) for t in (claim["claim"], *claim["given"])
    )
    facts = [rules.assume(p) for p in hypotheses]
    return bool(
        find_proof(build_definedness_condition(goal), facts, effort)
        and find_proof(goal, facts, effort)
    )


def test_search_proves_no_claim_labelled_false():
    false_claims = [claim for claim in LABELLED_CLAIMS if not claim["truth"]]
    assert false_claims
    assert not [claim["id"] for claim in false_claims if can_prove_record(claim, Effort.NORMAL)]


def print_inferences(theorem, visited):
    """Print the rule and the conclusion's key of each inference in the proof of `theorem`."""
    if theorem not in visited:
        visited.add(theorem)
        print(theorem.rule, theorem.conclusion.key)
        for rule_input in theorem.inputs:
            for part in rule_input if isinstance(rule_input, tuple) else [rule_input]:
                if isinstance(part, rules.Theorem):
                    print_inferences(part, visited)


def print_pinsker_proof():
    """Print the proof that the search finds for the binary case of Pinsker's inequality."""
    facts = [rules.assume(parse_formula(text)) for text in ("0 < p", "p < 1", "0 < q", "q < 1")]
    goal = parse_formula("2*(p - q)**2 <= p*log(p/q) + (1 - p)*log((1 - p)/(1 - q))")
    print_inferences(find_proof(goal, facts), set())


def test_proof_is_independent_of_hash_seed():
    def run_with_hash_seed(seed):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, __file__], env=environment)

    assert run_with_hash_seed("1") == run_with_hash_seed("2") != b""


if __name__ == "__main__":
    print_pinsker_proof()
