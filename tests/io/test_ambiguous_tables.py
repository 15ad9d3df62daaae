"""An ambiguous table raises an error, and the option that it names gives the intended values."""

import re

import pytest

import combband as cb

ABC = cb.MSets(3, 1, items=list("abc"))


@pytest.mark.parametrize(
    ("text", "advice", "options", "expected"),
    [
        ("a 0,25\nb 0,5\n", 'delimiter=" "', {"delimiter": " "}, [[0.25], [0.5]]),
        ("a 0,25\nb 1\nc 0,5\nd 0,1\n", "delimiter", {"decimal": ","}, [[0.25], [1], [0.5], [0.1]]),
        ("a b\n0,1 0,5\n0,2 1\n", 'delimiter=" "', {"delimiter": "space"}, [[0.1, 0.5], [0.2, 1]]),
        (
            "0,1 0,1 0,3\n0,2 0,1 0,4\n",
            'delimiter=" "',
            {"delimiter": " "},
            [[0.1, 0.1, 0.3], [0.2, 0.1, 0.4]],
        ),
        ("Lee,A 0,5\nRoy,B 0,25\n", 'delimiter=" "', {"delimiter": " "}, [[0.5], [0.25]]),
        ("a|0,38\na|1,25\n", 'delimiter=","', {"delimiter": ","}, [[38], [25]]),
        ("Bus 1,25\nBus 2,30\n", 'delimiter=","', {"delimiter": ","}, [[25], [30]]),
        ("Lee,A 0.5\nRoy,B 0.25\n", 'delimiter=" "', {"delimiter": " "}, [[0.5], [0.25]]),
        ("1,234\t2\n", 'decimal="."', {"decimal": "."}, [[1234, 2]]),
        ("1,234\t2\n", 'decimal=","', {"decimal": ","}, [[1.234, 2]]),
        ("119\n0,002\n", 'decimal=","', {"decimal": ","}, [[119], [0.002]]),
        ("0,05\n1,03\n", 'decimal=","', {"decimal": ","}, [[0.05], [1.03]]),
        ("5,007\n9,012\n", 'delimiter=","', {"delimiter": ","}, [[5], [9]]),
        ("1.234;0,5\n", 'decimal=","', {"decimal": ","}, [[1234, 0.5]]),
        ("0,1\n0.3,0.5\n", "header=True", {"header": True}, [[0.3, 0.5]]),
        ("0,1\n0.3,0.5\n", "header=False", {"header": False}, [[0, 1], [0.3, 0.5]]),
        ("a,0.5,b\n1,2,3\n4,5,6\n", "header=True", {"header": True}, [[1, 2, 3], [4, 5, 6]]),
        ("eta 0.5\n1.5\n2.5\n", "header=True", {"header": True}, [[1.5], [2.5]]),
    ],
)
def test_suggested_option_resolves_ambiguous_table(write_file, text, advice, options, expected):
    path = write_file(text)
    with pytest.raises(ValueError, match=re.escape(advice)):
        cb.read_table(path)
    assert cb.read_table(path, **options).values.tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "item,y\nBus 1,25\nBus 2,30\n",
        "Green tea,25\nBlack tea,30\n",
        "1 May,25\n2 May,30\n",
        "2026-01-01 12:00,25\n2026-01-01 13:00,30\n",
        "Bus 1, 25\nBus 2, 30\n",
        '"Bus 1",25\n"Bus 2",30\n',
        "#1,25\n#2,30\n",
        'item,y\na,25\n"#b",30\n',
        "item,y\na,25\n# c,27\nb,30\n",
        "item|y\na|25,0\nb|30,0\n",
        "a | 25\nb | 30\n",
        "1st,25\n2nd,30\n",
        "y,remark\n25,ok\n30,3 of 8\n",
    ],
)
def test_unambiguous_table_needs_no_option(write_file, text):
    assert cb.read_table(write_file(text)).values.tolist() == [[25], [30]]


def test_header_option_overrides_detection(write_file):
    path = write_file("101,205,317\n1,0,1\n")
    assert cb.read_table(path, header=False).values.tolist() == [[101, 205, 317], [1, 0, 1]]
    actions = cb.read_actions(write_file("Routes\n1:0:7\n1:0:1\n"), delimiter=":", header=True)
    assert (actions.items, actions.count()) == (("1", "0", "7"), 1)


def test_invalid_row_is_rejected_with_explicit_header(write_file):
    with pytest.raises(ValueError, match="row 2, column 2: 'x'"):
        cb.read_table(write_file("a,b,c\n1,x,3\n4,5,6\n7,8,9\n"), header=True)


@pytest.mark.parametrize(
    "options", [{"header": 0}, {"decimal": ";"}, {"delimiter": ""}, {"delimiter": 5}]
)
def test_invalid_option_is_rejected(write_file, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        cb.read_table(write_file("1,2\n"), **options)


def test_other_decimal_separator_is_rejected_after_the_first_block(write_file):
    with pytest.raises(ValueError, match="row 301, column 2"):
        cb.read_table(write_file("0,5;0,5\n" * 300 + "0,5;0.5\n"), decimal=",")


@pytest.mark.parametrize(
    "cell",
    [
        *("12ms", "<0.01", ">= 5", "3kg", "12°C", "0.1±0.02", "7pkts", "about 0.5", "0.1 (0.02)"),
        *("tensor(0.2)", "array([0.2])", "[0.2]", "Decimal('0.2')"),
    ],
)
def test_column_of_annotated_numbers_is_not_dropped(write_file, cell):
    with pytest.raises(ValueError, match="row 2, column 2"):
        cb.read_table(write_file(f"a,b,c\n0.1,{cell},0.5\n0.2,{cell},0.25\n0.3,timeout,1\n"))


@pytest.mark.parametrize("cell", ["n.d.", "N.A.", "#NV", "<NA>"])
def test_column_of_missing_values_is_not_dropped(write_file, cell):
    with pytest.raises(ValueError, match="row 2, column 2"):
        cb.read_table(write_file(f"a,b,c\n0.1,{cell},0.5\n0.2,{cell},0.25\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n12ms,0.5\n15ms,0.25\n", "row 2, column 1: '12ms'"),
        *[(f"day,a\nMon,0.1\n{mark}Tue,0.9\n", "row 3, column 1") for mark in ("#", "%", "//")],
        ("day,a\n" + "Mon,0.1\n" * 300 + "//Tue,0.9\n", "row 302, column 1"),
        ("weight\nabout 0.25\n1.5\n0.125\n", "row 2, column 1: 'about 0.25'"),
        ("O.25\n1.5\n0.125\n", "row 1, column 1: 'O.25'"),
        ("%%MatrixMarket matrix coordinate real general\n2 3 1\n1 1 0.5\n", "Matrix Market"),
        ("round,server,loss\n1,0,0.1\n1,1,0.2\n2,0,0.3\n2,1,0.4\n", "long format"),
        ("Mon,a,0.1\nMon,b,0.2\nTue,a,0.5\nTue,b,0.25\n", "long format"),
    ],
)
def test_ambiguous_or_unsupported_table_is_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        cb.read_table(write_file(text))


@pytest.mark.parametrize(
    "text",
    [
        "weight,remark\n0.5,checked\n2,\n3,\n",
        "remark,item,weight\nnew,c,3\nold,a,0.5\nodd,b,2\n",
    ],
)
def test_free_text_column_is_not_used_as_labels(write_file, text):
    assert cb.read_point(write_file(text), ABC).tolist() == [0.5, 2, 3]


def test_missing_label_is_rejected(write_file):
    with pytest.raises(ValueError, match="'a' is missing"):
        cb.read_point(write_file("item,y\nc,3\n,0.5\nb,2\n"), ABC)


def test_point_length_error_reports_the_skipped_row(write_file):
    with pytest.raises(ValueError, match="Row 2, 'none', was read as a title"):
        cb.read_point(write_file("y\nnone\n2\n3\n"), ABC)


def test_option_selects_decimal_comma_or_index_column(write_file):
    path = write_file("0,5\n1,25\n2,75\n")
    assert cb.read_point(path, ABC, decimal=",").tolist() == [0.5, 1.25, 2.75]
    assert cb.read_point(path, ABC, delimiter=",").tolist() == [5, 25, 75]


def test_reordered_header_is_matched_to_given_items(write_file):
    actions = cb.read_actions(write_file("c,a,b\n1,0,0\n"), items=list("abc"))
    assert actions.fixed.tolist() == [0, 0, 1]


@pytest.mark.parametrize("row_format", ["{};0,5;0,25;1\n", "{}\t1\t0\t1\n", '"{}",1,0,1\n'])
def test_first_column_that_names_the_items_requires_an_option(write_file, row_format):
    actions = cb.Matchings(1, 4)
    path = write_file("".join(map(row_format.format, ["0,1", "0,0", "0,2", "0,3"])))
    with pytest.raises(ValueError, match=r"header 'label'.*read_table\(path, decimal=\",\"\)"):
        cb.Table(path).stream(actions, 4, None)
    stream = cb.Table(cb.read_table(path, decimal=",")).stream(actions, 4, None)
    assert stream(0, 4)[0][:, 0].tolist() == [0.1, 0, 0.2, 0.3]
    stream = cb.Table(path).stream(cb.MSets(4, 1), 4, None)  # no item is a pair
    assert stream(0, 4)[0][:, 0].tolist() == [0.1, 0, 0.2, 0.3]


def test_label_header_resolves_pairs_in_the_first_column(write_file):
    actions, rows = cb.Matchings(1, 3), "0,2;0,5\n0,0;0,25\n0,1;1\n"
    with pytest.raises(ValueError, match=r"row 2, column 1: '0,2' may be the label"):
        cb.read_point(write_file("pair;y\n" + rows), actions)
    assert cb.read_point(write_file("label;y\n" + rows), actions).tolist() == [0.25, 1, 0.5]
