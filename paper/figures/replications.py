"""Replications of the experiments of Kveton et al. and Zimmert et al., with reference values."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from combband.experiments import published
from combband.experiments.style import WIDTH, line
from combband.paper.figures._common import format_math_label, plot_regret_curve, summarise_columns
from combband.paper.measurements import SEED, Job, Plot, Rows, group_rows

SOURCES = {"Kveton": published.kveton, "Zimmert": published.zimmert}


def simulate_trial(source: str, trial_index: int, run_count: int) -> Rows:
    """Return one trial's regret at each checkpoint; the last row also has the reference value."""
    trial = SOURCES[source]()[trial_index]
    result = trial.run(run_count, SEED)
    # For a grid, `trial.setting` has the form "size, gap".
    panel, _, series = trial.setting.partition(", ")
    metadata = {"source": source, "panel": panel, "series": series or trial.name}
    reference_values = {"published": trial.published, "published_error": trial.error}
    return [
        metadata
        | {"round": t}
        | row
        | (reference_values if t == trial.horizon else dict.fromkeys(reference_values))
        for t, row in zip(result.rounds.tolist(), summarise_columns(result.regret), strict=True)
    ]


def list_jobs(quick: bool) -> list[Job]:
    """Return a job for each trial. `quick` keeps the published horizons, for comparability."""
    run_counts = {"Kveton": 4, "Zimmert": 10} if quick else {"Kveton": 20, "Zimmert": 100}
    return [
        partial(simulate_trial, source, trial_index, run_counts[source])
        for source, trials in SOURCES.items()
        for trial_index in range(len(trials()))
    ]


def draw_figure(rows: Rows) -> Figure:
    """Plot the regret curves, with each reference value as an open marker to their right."""
    figure = Figure(figsize=(WIDTH, 2.3))
    subfigures = figure.subfigures(1, 2, squeeze=False)[0]
    for subfigure, (source, source_rows) in zip(
        subfigures, group_rows(rows, "source").items(), strict=True
    ):
        axes_pair = subfigure.subplots(1, 2)
        for axes, (panel, panel_rows) in zip(
            axes_pair, group_rows(source_rows, "panel").items(), strict=True
        ):
            for k, (series, series_rows) in enumerate(group_rows(panel_rows, "series").items()):
                plot_regret_curve(axes, series_rows, label=format_math_label(series), **line(k))
                final_row = series_rows[-1]
                axes.errorbar(
                    final_row["round"] * (1.06 + 0.04 * k * bool(final_row["published_error"])),
                    final_row["published"],
                    2 * (final_row["published_error"] or 0),
                    markerfacecolor="white",
                    markersize=4.5,
                    linewidth=0.9,
                    **line(k) | {"markevery": 1},
                )
            axes.set(title=f"{source}, {format_math_label(panel)}", xlabel="Round")
            axes.set(xlim=(0, None), ylim=(0, None))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes_pair[0].set(ylabel="Regret")
        legend_options = {"columnspacing": 0.7, "handlelength": 1.2, "handletextpad": 0.4}
        subfigure.legend(
            *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, **legend_options
        )
    return figure


PLOT = Plot(list_jobs, draw_figure)
