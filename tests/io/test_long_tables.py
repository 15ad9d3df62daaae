"""A long table of (round, item, loss) rows gives the wide table, or an error."""

import numpy as np
import pandas as pd
import pytest

import combband as cb


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("round,item,loss\n0,b,0.1\n1,b,0.2\n0,a,0.5\n1,a,0.25\n", ["b", "a"]),
        ("t,arm,loss\n10,2,0.25\n9,2,0.5\n9,1,0.1\n10,1,0.2\n", ["1", "2"]),
        ("Loss;Item;Round\n0,1;x;1\n0,5;y;1\n0,2;x;2\n0,25;y;2\n", ["x", "y"]),
        (",day,variable,value\n0,Tue,a,.1\n1,Tue,b,.5\n2,Fri,a,.2\n3,Fri,b,.25\n", ["a", "b"]),
        ("round,item,n,loss\n0,a,7,0.1\n0,b,7,0.5\n1,a,7,0.2\n1,b,7,0.25\n", ["a", "b"]),
        ("round,u,v,loss\n0,1,2,0.1\n0,2,3,0.5\n1,1,2,0.2\n1,2,3,0.25\n", ["1 - 2", "2 - 3"]),
        (
            "date,item,loss\n2024-02-01,a,.2\n2024-01-31,a,.1\n2024-01-31,b,.5\n2024-02-01,b,.25\n",
            ["a", "b"],
        ),
    ],
)
def test_long_table_is_pivoted(write_file, text, labels):
    table = cb.read_table(write_file(text))
    assert (table.values.tolist(), table.labels) == ([[0.1, 0.5], [0.2, 0.25]], labels)


@pytest.mark.parametrize("source", ["csv", "parquet", "frame"])
def test_shuffled_long_table_matches_the_wide_table(tmp_path, source):
    wide = pd.DataFrame(np.random.default_rng(0).random((150, 3)), columns=list("abc"))
    frame = wide.reset_index(names="round").melt("round", var_name="item", value_name="loss")
    losses = frame = frame.sample(frac=1, random_state=0)
    if source != "frame":
        getattr(frame, f"to_{source}")(losses := tmp_path / "losses")
    table = cb.Table(losses)
    assert pd.DataFrame(table.losses, columns=table.labels)[list("abc")].equals(wide)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,a,0.1\n0,b,0.2\n1,a,0.3\n", "no row for round '1' and item 'b'"),
        ("0,a,0.1\n0,b,0.2\n0,a,0.3\n", "row 4: round '0' and item 'a' are already in row 2"),
        ("0,a,0.1\n0,b,0.2\n1,,0.3\n1,b,0.3\n", "row 4: the round or the item is empty"),
        ("0,a,0.1\n0,b,0.2\n1,a,0.3\n1,b,1.5\n", "row 5, column 3: losses must lie in"),
        ("Mon,a,0.1\nTue,b,0.2\nTue,a,0.3\nMon,b,0.5\n", "order of rounds .* is ambiguous"),
    ],
)
def test_invalid_long_table_is_rejected(write_file, rows, message):
    with pytest.raises(ValueError, match=message):
        cb.Table(write_file("round,item,loss\n" + rows))


def test_action_list_with_similar_names_is_not_pivoted(write_file):
    actions = cb.read_actions(write_file("t,arm,leg\n1,1,0\n1,0,1\n0,1,1\n1,1,0\n"))
    assert list(actions.items) == ["t", "arm", "leg"]
