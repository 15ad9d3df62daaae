"""DIMACS, Matrix Market, TNTP and node-link JSON files."""

import gzip
import json

import networkx as nx
import numpy as np
import pytest
import scipy.io
from typer.testing import CliRunner

import combband as cb
from combband.cli import app

MATRIX = "%%MatrixMarket matrix coordinate real general\n"
TNTP = "<NUMBER OF NODES> 3\t\n<NUMBER OF LINKS> 3\n<END OF METADATA>\n\n"
TNTP_LINKS = "\t2\t3\t0.5\t;\n\t1\t2\t0.9\t;\n\t1\t3\t0.6;\n"
NODE_LINK = {
    "nodes": [{"id": node} for node in "123"],
    "links": [
        {"source": u, "target": v, "weight": weight}
        for u, v, weight in [("2", "3", 0.5), ("1", "2", 0.9), ("1", "3", 0.6)]
    ],
}
# The same three edges, in an order that networkx does not preserve, and whether they are arcs.
FILES = [
    ("c roads\np sp 3 3\na 2 3 0.5\nc remark\na 1 2 0.9\na 1 3 0.6\n", True),
    ("p edge 3 3\ne 2 3 0.5\ne 1 2 0.9\ne 1 3 0.6\n", False),
    (MATRIX + "% remark\n3 3 3\n2 3 5E-1\n1 2 0.9\n1 3 0.6\n", True),
    (MATRIX.replace("real", "integer") + "3 3 3\n2 3 0.5\n1 2 0.9\n1 3 0.6\n", True),
    (MATRIX.replace("general", "symmetric") + "3 3 3\n3 2 0.5\n2 1 0.9\n3 1 0.6\n", False),
    (TNTP + "~\tinit_node\tterm_node\tweight\t;\n" + TNTP_LINKS, True),
    (TNTP + "~ \tInit node \tTerm node \tWeight \t;\n" + TNTP_LINKS, True),
    (json.dumps(NODE_LINK | {"directed": True}, indent=1), True),
    (json.dumps(NODE_LINK), False),
]


@pytest.mark.parametrize(("text", "is_directed"), FILES)
def test_edges_weights_and_file_order_are_read(write_file, text, is_directed):
    path = write_file(text.replace("\n", "\r\n"), "graph")
    graph = cb.read_graph(path)
    assert graph.is_directed() == is_directed
    assert sorted(graph.edges(data="weight")) == [("1", "2", 0.9), ("1", "3", 0.6), ("2", "3", 0.5)]
    trees = cb.SpanningTrees(cb.read_graph(path, directed=False))
    point = cb.read_point(write_file("0.5,0.9,0.6"), trees, order="file")
    assert point.tolist() == [0.9, 0.6, 0.5]


def test_command_reads_a_compressed_graph(tmp_path):
    path = tmp_path / "roads.gr.gz"
    path.write_bytes(gzip.compress(b"p sp 3 3\na 2 3 0.4\na 1 2 0.4\na 1 3 0.6\n"))
    options = ["--source", "1", "--target", "3", "--point", "edge:weight", "--json"]
    result = CliRunner().invoke(app, ["project", str(path), *options])
    assert json.loads(result.stdout)["x"] == pytest.approx([0.4, 0.6, 0.4])


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_round_trips_with_loops_and_isolated_nodes(tmp_path, is_dense, symmetry):
    matrix = np.random.default_rng(0).integers(3, size=(9, 9)) / 4
    matrix[4] = matrix[:, 4] = 0
    matrix = matrix + matrix.T if symmetry == "symmetric" else matrix
    stored = matrix if is_dense else scipy.sparse.coo_array(matrix)
    scipy.io.mmwrite(tmp_path / "graph.mtx", stored, symmetry=symmetry)
    assert np.array_equal(nx.to_numpy_array(cb.read_graph(tmp_path / "graph.mtx")), matrix)


def test_node_link_preserves_tuple_nodes_and_parallel_edges(write_file):
    expected = nx.MultiGraph(nx.grid_2d_graph(2, 3), name="grid")
    expected.add_edge((0, 0), (0, 1), "bridge", km=2)
    graph = cb.read_graph(write_file(json.dumps(nx.node_link_data(expected))))
    assert (graph.adj, graph.name) == (expected.adj, "grid")


def test_opposite_arcs_are_merged_on_request(write_file):
    path = write_file("p sp 2 2\na 1 2 7\na 2 1 7\n")
    assert cb.read_graph(path).number_of_edges() == 2
    assert list(cb.read_graph(path, directed=False).edges(data="weight")) == [("1", "2", 7)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p sp 2 2\na 1 2 5\n", "declares 2 edges, but there are 1"),
        ("p sp 2 1\na 0 1 5\n", "line 2: expected a node from 1 to 2, got '0'"),
        ("p sp 2 1\na 1 2 1,500\n", "line 2: .*'1,500'"),
        ("p sp 2 1\ne 1 2\n", "line 2: 'e 1 2'"),
        ("p sp 99999999999 0\n", "exceed the limit"),
        ("p edge 2 2\ne 1 2\ne 2 1\n", "both directions"),
        (MATRIX + "2 3 1\n1 1 0.5\n", "square.*2 x 3"),
        (MATRIX + "2 2 1\n1 2 0,5\n", "line 3: .*'1 2 0,5'"),
        (MATRIX + "2 2 2\n1 2 0.5\n", "Truncated"),
        (MATRIX + "2 2 99999999999\n1 2 0.5\n", "truncated"),
        ("<NUMBER OF ZONES> 2\nOrigin 1\n", "expected a network"),
        (TNTP + TNTP_LINKS, "line 5: expected two nodes and the numbers"),
        ('{"a": ["b"]}', '"nodes" and "edges".*supported formats'),
        (json.dumps(NODE_LINK | {"nodes": [{"id": "2"}]}), "edge 1 has the undeclared node '3'"),
        (json.dumps(NODE_LINK | {"directed": "no"}), "true or false"),
    ],
)
def test_invalid_graph_is_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        cb.read_graph(write_file(text))
