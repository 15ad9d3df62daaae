"""The publication-quality plot style of the experiments and the paper.

with style():
    figure = Figure(figsize=(WIDTH, 2.5))
    band(figure.subplots(), rounds, regret, **line(0))
    Path("regret.pdf").write_bytes(rendered(figure, "pdf"))
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from combband.experiments.statistics import summarise_samples

WIDTH = 6.5  # inches: the text width of a one-column paper
# Okabe and Ito's colours, which colour-blind readers can tell apart, without the pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv><PX"  # for greyscale print; with the colours, 63 different lines
GREY = "#555555"
BOUND: dict[str, Any] = {"linestyle": (0, (4, 2)), "linewidth": 1.0}

_METADATA_WITHOUT_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_RC_PARAMS = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "figure.figsize": (WIDTH, 3),
    "figure.titlesize": 10,
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # both ship with matplotlib
    "font.size": 9,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "savefig.dpi": 300,
    "svg.hashsalt": "combband",  # else the ids are random
    "xtick.labelsize": 8,
    "xtick.major.width": 0.6,
    "ytick.labelsize": 8,
    "ytick.major.width": 0.6,
}


@contextmanager
def style(math: bool = True) -> Iterator[None]:
    """Apply the style to the figures that are drawn and rendered in a `with` block.

    Parameters
    ----------
    math
        Whether text between dollar signs is typeset as mathematics.
    """
    with matplotlib.style.context(["default", _RC_PARAMS, {"text.parse_math": math}]):
        yield


def line(index: int) -> dict[str, Any]:
    """Return the line properties of a series. Markers are staggered, so that none is hidden.

    Parameters
    ----------
    index
        The index of the series, from 0.

    Returns
    -------
    dict
        Keyword arguments for `Axes.plot`: the colour, the marker and its spacing.
    """
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "markevery": (0.04 * (1 + index % 5), 0.2),
    }


def band(axes: Axes, x: ArrayLike, samples: ArrayLike, **line_properties: Any) -> Line2D:
    """Plot a sample mean with its pointwise 95% confidence band.

    Parameters
    ----------
    axes
        The axes to draw on.
    x
        The x coordinates.
    samples
        One row for each sample, and one column for each x coordinate.
    **line_properties
        Passed to `Axes.plot`.

    Returns
    -------
    Line2D
        The curve of the mean.
    """
    mean, _, low, high = summarise_samples(np.asarray(samples, float))
    (curve,) = axes.plot(x, mean, **line_properties)
    axes.fill_between(x, low, high, color=curve.get_color(), alpha=0.2, linewidth=0)
    return curve


def rendered(figure: Figure, kind: str) -> bytes:
    """Render a figure without a timestamp, so that equal figures give equal bytes.

    Parameters
    ----------
    figure
        The figure.
    kind
        The file format: "pdf", "png" or "svg".

    Returns
    -------
    bytes
        The contents of the file.
    """
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=_METADATA_WITHOUT_DATE.get(kind))
    return file.getvalue()
