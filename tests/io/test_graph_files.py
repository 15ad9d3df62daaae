"""`read_graph` on library output and on manually edited files."""

import networkx as nx
import numpy as np
import pytest

import combband as cb

EDGES = [("a", "b"), ("a", "b"), ("a", "c"), ("b", "c")]


def read_graph_text(tmp_path, text, name="graph.csv", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return cb.read_graph(tmp_path / name, **options)


def get_sorted_endpoints(graph):
    return sorted(tuple(sorted(edge)) for edge in graph.edges())


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml, nx.write_edgelist])
def test_networkx_output_round_trips(tmp_path, write):
    graph = nx.MultiGraph([(u, v, {"km": 1.5, "lanes": 2}) for u, v in EDGES])
    write(graph, tmp_path / "graph")
    assert get_sorted_endpoints(cb.read_graph(tmp_path / "graph")) == EDGES


def test_gml_allows_duplicate_labels_and_undeclared_parallel_edges(tmp_path):
    nodes = "".join(f'node [ id {v} label "None" ]\n' for v in range(3))
    links = "".join(f"edge [ source {u} target {v} ]\n" for u, v in ["01", "01", "02", "12"])
    graph = read_graph_text(tmp_path, f"graph [\n{nodes}{links}]", "zoo.gml")
    assert cb.SpanningTrees(graph).count() == 5
    assert cb.Paths(graph, "0", 2).count() == 3


@pytest.mark.parametrize(
    "text",
    [
        "a b\na b\na c\nb c",
        "# a comment\na\tb\r\n\r\nb\ta\r\na\tc\r\nb\tc\r\n",
        "Our network\n\nSource;Target\na;b\na;b\na;c\nb;c\n",
        ",km,to,from\n0,1,b,a\n1,1,b,a\n2,1,c,a\n3,1,c,b\n",
        "Our network\na,b\na,b\na,c\nb,c\n",
        ",0,1\n0,a,b\n1,a,b\n2,a,c\n3,b,c\n",
        "0,1\na,b\na,b\na,c\nb,c\n",
        ",a,b\n,a,b\n,a,c\n,b,c\n",
        '"a", "b", 1.5\na, b, 2\na, c, 2\nb, c, 2\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edge_list_variants_give_the_same_edges(tmp_path, text, encoding):
    assert get_sorted_endpoints(read_graph_text(tmp_path, text, encoding=encoding)) == EDGES


def test_numpy_edge_list_round_trips(tmp_path):
    edges = np.array([[7, 8, 0.5], [8, 9, 2]])
    np.save(tmp_path / "a.npy", edges)
    np.savetxt(tmp_path / "a.txt", edges, header="source target weight")
    for name in "a.npy", "a.txt":
        graph = cb.read_graph(tmp_path / name)
        assert list(graph.edges(data="weight")) == [("7", "8", 0.5), ("8", "9", 2)]


def test_attribute_with_ambiguous_separator_remains_a_string(tmp_path):
    graph = read_graph_text(tmp_path, "from;to;km\na;b;1,125\nb;c;1.250\nc;d;1.250,5\n")
    assert [km for *_, km in graph.edges(data="km")] == [1.125, "1.250", 1250.5]


def test_directed_edge_list_preserves_direction_and_attributes(tmp_path):
    graph = read_graph_text(tmp_path, "to;from;km\nZürich;New York;2,5\n", directed=True)
    assert list(graph.edges(data=True)) == [("New York", "Zürich", {"km": 2.5})]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "g.csv", "empty|not text"),
        ("here,there\na,b\nb,c\n", "g.csv", "header or an edge"),
        ("a,b\nb\nb,c\n", "g.csv", "row 2"),
        ("source,target\na,b\n,c\n", "g.csv", "row 3"),
        ("a b\nNew York b\n", "g.txt", "row 2"),
        ("from,to\n#N/A,1\n1,2\n", "g.csv", "row 2, column 1: a node is missing"),
        ("from,to\n", "g.csv", "no edges"),
        ("1,2\n2.0,3\n", "g.csv", "both '2' and '2.0'"),
        ("0,1,2\n1,1,3\n2,2,3\n", "g.csv", "nodes or an index"),
        ("from,to\na,b\nfrom,to\nb,c\n", "g.csv", "row 3 repeats the header"),
        ("<graphml><graph>", "g.graphml", "not a readable graph"),
        ("graph [ node [", "g.gml", "not a readable graph"),
    ],
)
def test_invalid_graph_file_is_rejected(tmp_path, text, name, message):
    with pytest.raises(ValueError, match=message):
        read_graph_text(tmp_path, text, name)


def test_route_returns_node_names(tmp_path):
    paths = cb.Paths(read_graph_text(tmp_path, "from,to\nc,b\nb,a\nc,a\n"), "a", "c")
    assert paths.route([set(edge[:2]) != {"a", "c"} for edge in paths.items]) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="not a path"):
        paths.route([1, 1, 1])
