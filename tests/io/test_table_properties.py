"""Property tests of `read_table`, on tables written by the csv module and on arbitrary text."""

import csv
import io
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import combband as cb

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.too_slow],
)
LABELS = st.sampled_from(
    ["a", "b", "x1", "Zürich", "北京", "New York", "Lee, A", "p;q", "r|s", 'the "best"', "Bus 1"]
)
NUMBERS = st.one_of(
    st.integers(0, 1),
    st.integers(-2000, 2000),
    st.integers(-(10**6), 10**6).map(lambda thousandths: thousandths / 1000),
    st.floats(allow_nan=False, allow_infinity=False),
)
FRAGMENTS = st.sampled_from(
    [*',;|\t \n\n\n\r"#%.-01', "0,5", "1.5", "1e999", "a", "id", "date", "NA", "Total", "\ufeff"]
)


class GeneratedTable(NamedTuple):
    text: str
    options: dict
    expected: tuple  # values, labels and row labels


@st.composite
def generate_table(draw):
    row_count, column_count = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    values = [[draw(NUMBERS) for _ in range(column_count)] for _ in range(row_count)]
    labels, row_labels = (
        draw(st.none() | st.lists(LABELS, min_size=count, max_size=count, unique=True))
        for count in (column_count, row_count)
    )
    delimiter, decimal = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(".,"))
    rows = [[repr(value).replace(".", decimal) for value in row] for row in values]
    if row_labels:
        rows = [[label, *row] for label, row in zip(row_labels, rows, strict=True)]
    if labels:
        rows.insert(0, ["name", *labels] if row_labels else labels)
    output = io.StringIO()
    csv.writer(
        output,
        delimiter=delimiter,
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
    ).writerows(rows)
    options = {"delimiter": delimiter, "decimal": decimal, "header": labels is not None}
    return GeneratedTable(output.getvalue(), options, (values, labels, row_labels))


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_text(text, **options):
        path.write_bytes(text.encode())
        table = cb.read_table(path, **options)
        return table.values.tolist(), table.labels, table.row_labels

    return read_text


@SEEDED
@given(table=generate_table())
def test_table_round_trips_with_explicit_options(read_text, table):
    assert read_text(table.text, **table.options) == table.expected


def list_single_column_readings(table):
    """Return the valid values of an unlabelled single column, whose text has no delimiter.

    Its header may equally be a title, and with decimal commas it is also a two-column CSV file.
    """
    values, labels, row_labels = table.expected
    if len(values[0]) > 1 or row_labels:
        return []
    rows = list(csv.reader(table.text.splitlines()))[labels is not None :]
    if any(len(row) != 2 for row in rows):
        return [values]
    return [values, [list(map(float, row)) for row in rows]]


def test_detected_format_round_trips_or_raises(read_text):
    outcomes = Counter()

    @SEEDED
    @given(table=generate_table())
    def check_round_trip(table):
        try:
            actual = read_text(table.text)
        except ValueError:
            outcomes["rejected"] += 1
        else:
            outcomes["read" if actual == table.expected else "other reading"] += 1
            if actual != table.expected:
                assert actual[0] in list_single_column_readings(table)

    check_round_trip()
    assert outcomes["read"] >= 0.85 * outcomes.total()


@pytest.mark.filterwarnings("ignore:.*is empty, so it is excluded")
@pytest.mark.parametrize("header", [None, True, False])
def test_arbitrary_text_raises_only_value_error(read_text, header):
    outcomes = Counter()

    @SEEDED
    @given(text=st.text() | st.lists(FRAGMENTS, max_size=30).map("".join))
    def check_text(text):
        try:
            values, _, _ = read_text(text, header=header)
        except ValueError:
            outcomes["rejected"] += 1
        else:
            outcomes["read"] += 1
            assert np.isfinite(values).all()

    check_text()
    assert outcomes["read"] > 0
    assert outcomes["rejected"] > 0
