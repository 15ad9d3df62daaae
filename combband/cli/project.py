"""`combband project`: the Bregman projection of a point onto the hull of a set of actions."""

import json
import math
import os
import re
from decimal import ROUND_CEILING, Decimal, localcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import combband
from combband.io.compression import get_format_suffix

if TYPE_CHECKING:
    from combband.io.text_format import TextFormat
    from combband.projection.result import Projection
    from combband.sets.base import ActionSet


_FAMILY_PATTERN = re.compile(r"\s*([a-z_-]+)\s*[:(]\s*(\d+)\s*[,x]\s*(\d+)\s*\)?\s*", re.IGNORECASE)
_FAMILY_CLASS_NAMES = {"msets": "MSets", "atmost": "AtMost", "matchings": "Matchings"}
_GRAPH_SUFFIX = re.compile(r"\.(graphml|gml|edges|edgelist|gr|col|dimacs|mtx|tntp|json)")


def project(
    actions: Annotated[
        str,
        typer.Argument(
            help="A table of 0/1 rows, a graph file, or a family: msets:D,M, atmost:D,M or "
            "matchings:ROWS,COLUMNS. Join families or tables with * for their product."
        ),
    ],
    point: Annotated[
        str,
        typer.Option(help="The point, as 0.2,0.5,0.9, a file, or edge:ATTRIBUTE on a graph."),
    ],
    potential: Annotated[
        str,
        typer.Option(
            help="negentropy, euclidean, tsallis, log_barrier, hybrid, hybrid:GAMMA, or a "
            "formula in x."
        ),
    ] = "negentropy",
    log: Annotated[bool, typer.Option("--log", help="Interpret the point as log y.")] = False,
    source: Annotated[str | None, typer.Option(help="Use a graph's paths from this node.")] = None,
    target: Annotated[str | None, typer.Option(help="The node at which paths end.")] = None,
    toward_target: Annotated[
        bool, typer.Option("--toward-target", help="Keep only arcs that lead closer to the target.")
    ] = False,
    length: Annotated[
        str | None, typer.Option(metavar="NAME", help="Measure 'closer' by this edge attribute.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="Maximum number of paths to enumerate in a cyclic graph.")
    ] = None,
    trees: Annotated[bool, typer.Option("--trees", help="Use a graph's spanning trees.")] = False,
    directed: Annotated[
        bool | None, typer.Option("--directed/--undirected", help="Whether an edge list has arcs.")
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(help="The edge order of an unlabelled point on a graph: file or items."),
    ] = None,
    delimiter: Annotated[
        str | None,
        typer.Option(
            help="The delimiter of the ACTIONS file or, with a family, of the point: a "
            "character, space or tab."
        ),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The same input's decimal separator: . or ,")
    ] = None,
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether that input has a header.")
    ] = None,
    point_delimiter: Annotated[str | None, typer.Option(help="The point's delimiter.")] = None,
    point_decimal: Annotated[
        str | None, typer.Option(help="The point's decimal separator.")
    ] = None,
    point_header: Annotated[
        bool | None,
        typer.Option("--point-header/--no-point-header", help="Whether the point has a header."),
    ] = None,
    method: Annotated[str, typer.Option(help="auto or cvxpy.")] = "auto",
    digits: Annotated[
        int | None, typer.Option(help="Also certify bounds with this many digits of accuracy.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a table for a spreadsheet.")
    ] = None,
) -> None:
    """Project a point onto the convex hull of a set of actions."""
    from combband.io import points
    from combband.io.text_format import TextFormat
    from combband.projection import api

    text_format = TextFormat(delimiter, decimal, header, "--")
    point_format = TextFormat(point_delimiter, point_decimal, point_header, "--point-")
    if all(
        _FAMILY_PATTERN.fullmatch(part) for part in actions.split("*")
    ):  # the point is the only file
        point_format = TextFormat(
            point_delimiter or delimiter,
            point_decimal or decimal,
            header if point_header is None else point_header,
            "--",
        )
    options: dict[str, Any] = {"source": source, "target": target, "limit": limit}
    options["toward_target"] = length or toward_target or None
    path_options = {name: value for name, value in options.items() if value is not None}
    if (
        trees
        or directed is not None
        or path_options
        or _GRAPH_SUFFIX.fullmatch(get_format_suffix(actions))
    ):
        action_set, graph = _load_graph_action_set(
            actions, path_options, trees, directed, text_format
        )
    else:
        action_set, graph = _parse_action_set(actions, text_format), None
    if (
        csv
        and csv.exists()
        and any(
            _is_existing_path(argument) and csv.samefile(argument) for argument in (actions, point)
        )
    ):
        raise ValueError(f"{csv} is an input; give --csv another file.")
    values: Any
    if graph is not None and point.startswith("edge:"):
        from combband.io.graphs import get_edge_attribute

        values, items = get_edge_attribute(graph, point.removeprefix("edge:")), action_set.items
    else:
        values, items = points.parse_point_argument(point, action_set.items, point_format, order)
    y, log_y = (None, values) if log else (values, None)
    result = api.project(action_set, y, log_y=log_y, potential=potential, method=method)
    report = {"items": list(items), **_build_report(result, digits)}
    if csv:
        _write_csv_report(csv, report, graph is not None)
    if as_json:
        typer.echo(json.dumps(report, allow_nan=False, default=str))
    else:
        _print_report(report)


def _is_existing_path(text: str) -> bool:
    return os.path.exists(text)  # unlike Path.exists, it accepts text of any length


def _parse_action_set(text: str, text_format: TextFormat) -> ActionSet:
    from combband.sets.explicit_reader import load_actions

    if "*" in text and not _is_existing_path(text):
        return combband.Product(
            *(_parse_action_set(part.strip(), text_format) for part in text.split("*"))
        )
    if _is_existing_path(text) or not re.match(r"\s*[A-Za-z_-]{2,}\s*[:(]", text):
        return load_actions(text, None, text_format)
    match = _FAMILY_PATTERN.fullmatch(text)
    name = _FAMILY_CLASS_NAMES.get(re.sub("[_-]", "", match[1].lower())) if match else None
    if not (match and name):
        raise ValueError(
            f"{text!r} is neither a file nor one of msets:D,M, atmost:D,M and "
            "matchings:ROWS,COLUMNS."
        )
    action_set: ActionSet = getattr(combband, name)(int(match[2]), int(match[3]))
    return action_set


def _load_graph_action_set(
    path: str,
    path_options: dict[str, Any],
    trees: bool,
    directed: bool | None,
    text_format: TextFormat,
) -> tuple[ActionSet, Any]:
    from combband.io.graphs import load_graph

    if path_options if trees else not {"source", "target"} <= path_options.keys():
        raise ValueError("A graph needs either --source and --target for paths, or --trees.")
    graph = load_graph(path, directed, text_format)
    return combband.SpanningTrees(graph) if trees else combband.Paths(graph, **path_options), graph


def _build_report(result: Projection, digits: int | None) -> dict[str, Any]:
    report = {
        "potential": result.potential.name,
        "x": result.x.tolist(),
        "log_x": [
            log_value if log_value > -math.inf else None for log_value in result.log_x.tolist()
        ],
        "error_bound": result.error_bound,
        "is_error_relative": result.potential.is_legendre_at_zero,
        "gap": result.gap,
    }
    if digits is not None:
        report["lower"], report["upper"] = result.certify(digits).decimals()
    return report


def _write_csv_report(path: Path, report: dict[str, Any], has_edge_items: bool) -> None:
    items = report["items"]
    columns = {"item": items}
    if has_edge_items:
        columns = {"source": [edge[0] for edge in items], "target": [edge[1] for edge in items]}
    # The bounds are text, as a spreadsheet would round them to 15 digits, perhaps inwards.
    columns |= {key: report[key] for key in ("x", "log_x", "lower", "upper") if key in report}
    combband.write_table(path, columns)


def _print_report(report: dict[str, Any]) -> None:
    import mpmath

    # From log x, so that a coordinate below float64's range is not shown as 0.
    formatted_x = [
        "0" if log_value is None else mpmath.nstr(mpmath.exp(log_value), 11)
        for log_value in report["log_x"]
    ]
    columns = [["item", *map(str, report["items"])], ["x", *formatted_x]]
    columns += [[f"proved {side}", *report[side]] for side in ("lower", "upper") if side in report]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    error_kind = "relative" if report["is_error_relative"] else "absolute"
    with localcontext(prec=2, rounding=ROUND_CEILING):
        bound = +Decimal(report["error_bound"])
    typer.echo(
        f"\n{report['potential']} potential; before rounding to 11 digits, "
        f"the {error_kind} error is proved at most {float(bound):.1e}"
    )
