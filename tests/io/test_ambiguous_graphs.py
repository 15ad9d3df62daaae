"""Graph files that networkx or a naive reader would misread."""

import math
import re

import networkx as nx
import pytest

import combband as cb

CITIES = "Oslo,NO Bergen,NO 7\nBergen,NO Molde,NO 4\nOslo,NO Molde,NO 9\n"
CITY_EDGES = ["Oslo,NO Bergen,NO 7", "Oslo,NO Molde,NO 9", "Bergen,NO Molde,NO 4"]
MIRRORED_EDGES = "1 2\n2 1\n2 3\n3 2\n"
EDGES_WITH_COUNT_HEADER = "3 2\n1 2\n2 3\n"
GML_NODES = 'node [ id 0 label "A" ] node [ id 1 label "B" ]'


def describe_edges(graph):
    return [
        " ".join([u, v, *(f"{value:g}" for value in data.values())])
        for u, v, data in graph.edges(data=True)
    ]


def make_graphml(body, keys=""):
    return (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}'
        f'<graph edgedefault="undirected"><node id="A"/><node id="B"/>{body}</graph></graphml>'
    )


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("source target km\nA B 0,5\nB C 1,5\n", "delimiter", " ", ["A B 0.5", "B C 1.5"]),
        (CITIES, "delimiter", " ", CITY_EDGES),
        ("source target km\n" + CITIES, "delimiter", " ", CITY_EDGES),
        ("source,target,km\n" + CITIES, "delimiter", " ", CITY_EDGES),
        ("0,0 0,1\n0,1 1,1\n", "delimiter", " ", ["0,0 0,1", "0,1 1,1"]),
        ("source,target\nA|1,B|2\nB|2,C|3\n", "delimiter", ",", ["A|1 B|2", "B|2 C|3"]),
        ("A|1 B|2\nB|2 C|3\n", "delimiter", " ", ["A|1 B|2", "B|2 C|3"]),
        (MIRRORED_EDGES, "directed", True, ["1 2", "2 1", "2 3", "3 2"]),
        (MIRRORED_EDGES, "directed", False, ["1 2", "2 3"]),
        ("# Directed graph\n5 4\n6 5\n", "directed", True, ["5 4", "6 5"]),
        (EDGES_WITH_COUNT_HEADER, "header", True, ["1 2", "2 3"]),
        (EDGES_WITH_COUNT_HEADER, "header", False, ["3 2", "3 2", "2 1"]),
        ("3 2\n1 2 5\n2 3 6\n", "header", True, ["1 2 5", "2 3 6"]),
        ("here,there\na,b\nb,c\n", "header", True, ["a b", "b c"]),
        ("a,b\nc,d\n", "header", False, ["a b", "c d"]),
        ("0,1,1\n1,0,1\n1,2,0\n", "header", False, ["0 1 1", "0 1 1", "1 2 0"]),
    ],
)
def test_suggested_option_resolves_ambiguous_edge_list(write_file, text, option, value, expected):
    path = write_file(text)
    with pytest.raises(ValueError, match=re.escape(f"{option}={value!r}".replace("'", '"'))):
        cb.read_graph(path)
    assert describe_edges(cb.read_graph(path, **{option: value})) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Node 1,Node 2\nNode 2,Node 3\n", ["Node 1 Node 2", "Node 2 Node 3"]),
        ("source,target\nRow 1,Slot 2\nRow 2,Slot 1\n", ["Row 1 Slot 2", "Row 2 Slot 1"]),
        ("#source,target\na,A\nA,b\n", ["a A", "A b"]),
        ("#red,#green\n#green,#blue\n", ["#red #green", "#green #blue"]),
        ("A B {'weight': 0.5}\nC D {'weight': np.float64(2.0)}\n", ["A B 0.5", "C D 2"]),
        ("A B {'weight': 1, 'code': print('x')}\nB C {}\n", ["A B 1", "B C"]),
    ],
)
def test_unambiguous_edge_list_needs_no_option(write_file, text, expected):
    assert describe_edges(cb.read_graph(write_file(text))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\nA,B\n#A,C\n", "row 3, column 1: '#A'"),
        ("source,target\nA,B\nA,C # closed\n", "'C # closed' may end in a comment"),
        ("from,to\nAsh,Brook\nbrook,Cliff\n", "both 'Brook' and 'brook'"),
        ("from,to\nAsh,New York\nNew  York,Cliff\n", "both 'New York' and 'New  York'"),
        ("0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
        ("A,B,C\n0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
        ("0 2.5\n2.5 0\n", "adjacency matrix"),
        (",a,b\na,0,1\nb,1,0\n", "adjacency matrix"),
        ("from,to,type\na,b,Directed\nb,c,Undirected\n", "both directed and undirected"),
        ("*Vertices 2\n*Edges\n1 2\n", "Pajek"),
        ("digraph G {\n a -> b\n}\n", "DOT"),
        (f"graph [ {GML_NODES}\nedge [ source 0 target 1 weight 0,5 ] ]", "line 2.*'0,5'"),
        (f"graph [ {GML_NODES} edge [ source 0 target 1 weight 12ms 3 ] ]", "'12ms'"),
        (make_graphml('<edge source="A" target="b"/>'), "undeclared node 'b'"),
        (make_graphml("</graph><graph>"), "one graph, got 2"),
    ],
)
def test_ambiguous_or_unsupported_graph_is_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        cb.read_graph(write_file(text))


def test_reversed_rows_with_different_weights_are_not_merged(write_file):
    with pytest.raises(ValueError, match="in one direction and"):
        cb.read_graph(write_file("a b 1\nb a 2\n"), directed=False)


@pytest.mark.parametrize(("kind", "expected"), [("Directed", True), ("Undirected", False)])
def test_type_column_gives_the_direction(write_file, kind, expected):
    path = write_file(f"Source,Target,Type\nA,B,{kind}\nB,C,{kind}\n")
    assert cb.read_graph(path).is_directed() is expected


@pytest.mark.parametrize("literal", ["1e-05", "2E+3", "1e5", "-3e-2", ".5", "-Inf", "inf", '"2.5"'])
def test_gml_number_matches_python(write_file, literal):
    text = f'Creator "x" graph [ {GML_NODES} edge [ source 0 target 1 weight {literal} ] ]'
    graph = cb.read_graph(write_file(text))
    assert list(graph.edges(data=True)) == [("A", "B", {"weight": float(literal.strip('"'))})]


@pytest.mark.parametrize(
    ("write", "read"), [(nx.write_gml, nx.read_gml), (nx.write_graphml, nx.read_graphml)]
)
@pytest.mark.parametrize("directed", [False, True])
def test_written_graph_matches_networkx(tmp_path, write, read, directed):
    graph = nx.gnm_random_graph(8, 15, seed=0, directed=directed)
    graph = (nx.MultiDiGraph if directed else nx.MultiGraph)(graph)
    graph.add_edges_from(list(graph.edges())[:4], km=math.pi * 1e-9, name='Zürich & "1e5" # [x]')
    write(graph, tmp_path / "graph")
    actual, expected = cb.read_graph(tmp_path / "graph"), read(tmp_path / "graph")
    assert list(actual.edges(keys=True, data=True)) == list(expected.edges(keys=True, data=True))
    write(actual, tmp_path / "copy")
    assert list(cb.read_graph(tmp_path / "copy").edges()) == list(actual.edges())


@pytest.mark.parametrize("ids", [("", 'id="0"'), ('id="e"', 'id="e"'), ('id="1"', 'id="01"')])
def test_graphml_keeps_edges_with_colliding_ids(write_file, ids):
    text = make_graphml("".join(f'<edge source="A" target="B" {edge_id}/>' for edge_id in ids))
    assert cb.read_graph(write_file(text)).number_of_edges() == 2


def test_graphml_nested_graph_is_flattened(write_file):
    nested = '<node id="G"><graph><node id="C"/><edge source="B" target="C"/></graph></node>'
    text = make_graphml(nested + '<edge source="A" target="B"/><edge source="A" target="C"/>')
    assert cb.SpanningTrees(cb.read_graph(write_file(text))).count() == 3


@pytest.mark.parametrize(
    ("attribute_type", "default", "data", "expected"),
    [
        ("double", "<default>1.5</default>", "", {"w": 1.5}),
        ("double", "<default>1.5</default>", '<data key="k"> 2 </data>', {"w": 2}),
        ("double", "", '<data key="k"> </data>', {}),
        ("boolean", "<default> false </default>", '<data key="k"> true </data>', {"w": True}),
        ("string", "", '<data key="k">12.5</data>', {"w": 12.5}),
        ("string", "", '<data key="k">007</data>', {"w": "007"}),
    ],
)
def test_graphml_attribute_is_decoded_with_type_and_default(
    write_file, attribute_type, default, data, expected
):
    keys = f'<key id="k" for="edge" attr.name="w" attr.type="{attribute_type}">{default}</key>'
    text = make_graphml(f'<edge source="A" target="B">{data}</edge>', keys)
    assert cb.read_graph(write_file(text)).edges["A", "B", 0] == expected
