"""Compute the rows of the paper's tables. The templates in tex/tables/ format them."""

import math

from combband import bounds
from combband.paper.figures import projections, scaling
from combband.paper.measurements import Rows, filter_rows, get_column, group_rows

GAIN_TABLE_SIZES = (10, 1), (10, 3), (100, 10), (1000, 50)


def build_tables(data: dict[str, Rows]) -> dict[str, Rows]:
    """Return the rows of each table by name, given the measured rows of each dataset."""
    return {
        "gains": build_gain_table(),
        "claims": build_claim_table(data["kernel"], data["numerics"]),
        "projections": build_projection_table(data["projections"]),
        "exponents": scaling.fit_exponents(data["scaling"]),
        "published": build_replication_table(data["published"]),
    }


def build_gain_table() -> Rows:
    """Return the ratio of each original bound to its sharper bound, at each size (d, m)."""
    gains_by_size = {f"({d}, {m})": bounds.gains(d, m) for d, m in GAIN_TABLE_SIZES}
    claim_ids = next(iter(gains_by_size.values()))
    return [{"id": id} | {size: row[id] for size, row in gains_by_size.items()} for id in claim_ids]


def build_claim_table(kernel_rows: Rows, falsification_rows: Rows) -> Rows:
    """Join each claim's falsification statistics with its status and assumed-fact count."""
    kernel_rows_by_id = {row["id"]: row for row in kernel_rows}
    return [
        row | {"status": kernel_row["status"], "facts": len(kernel_row["assumes"])}
        for row in falsification_rows
        for kernel_row in [kernel_rows_by_id[row["id"]]]
    ]


def build_projection_table(rows: Rows) -> Rows:
    """Return the errors of each family and method, and its median time at the largest size."""
    summary = []
    for family, family_rows in group_rows(rows, "family").items():
        max_d = max(row["d"] for row in filter_rows(family_rows, measure="time"))
        for method, method_rows in group_rows(family_rows, "method").items():
            error_rows = filter_rows(method_rows, measure="error")
            solved_rows = [row for row in error_rows if row["x"] is not None]
            summary.append(
                {
                    "family": family,
                    "method": method,
                    "coordinates": len(error_rows),
                    "unanswered": len(error_rows) - len(solved_rows),
                    "not_positive": int((get_column(solved_rows, "x") <= 0).sum()),
                    "worst_error": max((row["error"] for row in solved_rows), default=math.nan),
                    "d": max_d,
                    "ms": projections.compute_median_time(
                        filter_rows(method_rows, measure="time", d=max_d)
                    ),
                }
            )
    return summary


def build_replication_table(rows: Rows) -> Rows:
    """Compare the measured and published final regrets; `score` is the difference's z-score."""
    table_rows = []
    for row in (row for row in rows if row["published"]):
        difference, published_error = row["mean"] - row["published"], row["published_error"]
        score = published_error and difference / math.hypot(published_error, row["standard_error"])
        table_rows.append(row | {"relative": difference / row["published"], "score": score})
    return table_rows
