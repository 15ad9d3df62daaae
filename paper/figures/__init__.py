"""The registry of figures, in the order of the paper. Each figure has its own module."""

from combband.paper.figures import (
    bounds,
    counterexamples,
    inequalities,
    large_action_sets,
    projections,
    regret,
    replications,
    scaling,
    slack_decomposition,
)
from combband.paper.measurements import Plot

__all__ = ["FIGURES", "Plot"]

FIGURES = {
    "inequalities": inequalities.PLOT,
    "shortcuts": counterexamples.PLOT,
    "bounds": bounds.PLOT,
    "regret": regret.PLOT,
    "large": large_action_sets.PLOT,
    "scaling": scaling.PLOT,
    "steps": slack_decomposition.PLOT,
    "projections": projections.PLOT,
    "published": replications.PLOT,
}
