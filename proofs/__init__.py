"""The regret proofs: a subpackage for each algorithm, and the registry of all claims."""

from importlib import import_module

from combband.prover.library import probability, sums
from combband.prover.script import declared_in

THEOREMS = ("exp3", "osmd", "ftpl")
# The regret bounds, which reports mark as the main theorems.
MAIN_THEOREMS = (
    *THEOREMS,
    *("exp3.sharp", "osmd.sharp", "osmd.inexact"),
    *("ftpl.sharp", "ftpl.sharp.independent", "ftpl.sharp.msets"),
)
# The main claims, which `verify` lists by default, in the order of the paper.
HEADLINES = [
    "exp3.1",
    "exp3.2",
    "exp3",
    "exp3.sharp.mean",
    "exp3.sharp.variance",
    "exp3.sharp.path",
    "exp3.sharp.untuned",
    "exp3.sharp",
    "osmd.1",
    "osmd.2.naive",
    "osmd.2",
    "osmd.3",
    "osmd.4",
    "osmd.4.mean",
    "osmd.5",
    "osmd",
    "osmd.sharp",
    "osmd.inexact.path",
    "osmd.inexact.variance",
    "osmd.inexact.bias",
    "osmd.inexact",
    "ftpl.1",
    "ftpl.2",
    "ftpl.3",
    "ftpl.4",
    "ftpl.5.naive",
    "ftpl.5.sum",
    "ftpl.5",
    "ftpl.6",
    "ftpl.7",
    "ftpl",
    "ftpl.sharp.A",
    "ftpl.sharp.B",
    "ftpl.sharp.B.independent",
    "ftpl.sharp.B.msets",
    "ftpl.sharp.C",
    "ftpl.sharp",
    "ftpl.sharp.independent",
    "ftpl.sharp.msets",
    "ftpl.sharp.half",
]
# The order matters: a proof sees only the `about` lemmas of the modules imported before it.
_SCRIPTS = [
    "setting",
    "exp3.action_count",
    "exp3.leverage",
    "exp3.estimator",
    "exp3.exponential_weights",
    "exp3.regret_bound",
    "exp3.sharp_bound",
    "entropy",
    "osmd.mirror_descent",
    "osmd.estimator",
    "osmd.regret_bound",
    "osmd.sharp_bound",
    "osmd.inexact_bound",
    "ftpl.laplace_noise",
    "ftpl.truncated_geometric",
    "ftpl.smoothed_maximum",
    "ftpl.estimator",
    "ftpl.regret_bound",
    "ftpl.hessian_bound",
    "ftpl.truncation_cost",
    "ftpl.sharp_bounds",
]
CLAIMS = declared_in(
    vars(sums), vars(probability), *(vars(import_module(f"{__name__}.{name}")) for name in _SCRIPTS)
)
