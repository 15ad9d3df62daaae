"""Unlabelled values on a graph whose file lists its edges in another order than networkx."""

import json
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import combband as cb
from combband.cli import app
from combband.experiments.config import build_experiment, read_config

EDGES = ["AB", "CD", "BC", "DA"]  # networkx lists AB, AD, BC, CD
VALUES = [1, 0.9, 0.6, 0.5]
VALUES_FROM_FILE_ORDER = [1, 0.5, 0.6, 0.9]
GRAPH_FILES = {
    "csv": "source,target\n" + "".join(f"{u},{v}\n" for u, v in EDGES),
    "gml": "graph [ {} {} ]".format(
        " ".join(f"node [ id {v} ]" for v in "ABCD"),
        " ".join(f"edge [ source {u} target {v} ]" for u, v in EDGES),
    ),
    "graphml": "<graphml><graph>{}</graph></graphml>".format(
        "".join(f'<edge source="{u}" target="{v}"/>' for u, v in EDGES)
    ),
}
EXPERIMENT = """
horizon = 1
runs = 2
learners = [{kind = "CombUCB"}]
actions = [{kind = "SpanningTrees", graph = "graph"}]
[[environments]]
"""


@pytest.fixture
def graph(write_file):
    return cb.read_graph(write_file(GRAPH_FILES["csv"], "graph"))


@pytest.fixture
def values_path(write_file):
    return write_file(",".join(map(str, VALUES)), "values")


def get_means(environment, actions):
    return environment.stream(actions, 1, np.random.default_rng(0))(0, 1)[1][0].tolist()


@pytest.mark.parametrize("text", GRAPH_FILES.values())
def test_point_requires_an_order(write_file, values_path, text):
    trees = cb.SpanningTrees(cb.read_graph(write_file(text)))
    with pytest.raises(ValueError, match=r'order="file".*order="items".*label'):
        cb.read_point(values_path, trees)
    assert cb.read_point(values_path, trees, order="file").tolist() == VALUES_FROM_FILE_ORDER
    assert cb.read_point(values_path, trees, order="items").tolist() == VALUES


@pytest.mark.parametrize("kind", [cb.Table, cb.Phased, cb.Bernoulli])
def test_environment_requires_an_order(graph, values_path, kind):
    paths = pickle.loads(pickle.dumps(cb.Paths(graph, "A", "C")))
    frames = pd.DataFrame([VALUES]), pd.DataFrame([VALUES], columns=list("wxyz"))
    for table in cb.read_table(values_path), *frames:
        with pytest.raises(ValueError, match="order is ambiguous"):
            get_means(kind(table), paths)
        assert get_means(kind(table, order="file"), paths) == VALUES_FROM_FILE_ORDER
    array = VALUES if kind is cb.Bernoulli else [VALUES]
    assert get_means(kind(array), paths) == VALUES
    assert get_means(kind(array, order="file"), paths) == VALUES_FROM_FILE_ORDER


def test_file_order_is_preserved_by_copies_and_products(write_file, graph, values_path):
    directed = cb.read_graph(write_file(GRAPH_FILES["csv"]), directed=True)
    expected = {frozenset(edge): value for edge, value in zip(EDGES, VALUES, strict=True)}
    for copy in graph.copy(), nx.Graph(graph), graph.subgraph("ABCD"), directed.to_undirected():
        trees = cb.SpanningTrees(copy)
        point = cb.read_point(values_path, trees, order="file")
        assert point.tolist() == [expected[frozenset(edge[:2])] for edge in trees.items]
    product = cb.Product(cb.MSets(2, 1), cb.SpanningTrees(graph))
    path = write_file(",".join(map(str, [7, 8, *VALUES])))
    assert cb.read_point(path, product, order="file").tolist() == [7, 8, *VALUES_FROM_FILE_ORDER]


def test_order_is_optional_for_permutation_invariant_values(write_file, graph):
    point = cb.read_point(write_file("1,0.5,0.6,0.5"), cb.SpanningTrees(graph))
    assert point.tolist() == [1, 0.5, 0.6, 0.5]


@pytest.mark.parametrize("is_inline", [False, True])
def test_command_requires_an_order(tmp_path, graph, values_path, is_inline):
    point = values_path.read_text() if is_inline else str(values_path)
    command = ["project", str(tmp_path / "graph"), "--trees", "--point", point, "--json"]
    result = CliRunner().invoke(app, command)
    assert result.exit_code != 0
    assert '--order "file"' in f"{result.output}{result.exception}"
    result = CliRunner().invoke(app, [*command, "--order", "file"])
    assert json.loads(result.stdout)["x"] == pytest.approx(
        VALUES_FROM_FILE_ORDER
    )  # already in the hull


def test_command_error_suggests_the_flag_of_each_file(write_file):
    point = str(write_file("a 0,25\nb 0,75\n", "point"))
    for actions, flag in [
        ("msets:2,1", "--delimiter"),
        (str(write_file("a,b\n1,0\n0,1\n")), "--point-delimiter"),
    ]:
        command = ["project", actions, "--point", point, "--json"]
        result = CliRunner().invoke(app, command)
        assert f'{flag} " "' in f"{result.output}{result.exception}"
        result = CliRunner().invoke(app, [*command, flag, " "])
        assert json.loads(result.stdout)["x"] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    "entry",
    [
        f'kind = "Bernoulli"\nmean_losses = {VALUES}',
        f'kind = "Phased"\nmean_losses = [{VALUES}]',
        'kind = "Bernoulli"\nmean_losses = "values"',
        'kind = "Table"\nlosses = "values"',
        'kind = "Table"\nlosses = "spaced"\ndelimiter = " "\ndecimal = ","\nheader = false',
    ],
)
def test_experiment_requires_an_order(write_file, graph, values_path, entry):
    write_file("1 0,9 0,6 0,5", "spaced")
    with pytest.raises(ValueError, match='order = "file"'):
        build_experiment(read_config(write_file(EXPERIMENT + entry)))
    config = read_config(write_file(EXPERIMENT + entry + '\norder = "file"'))
    (cell,) = build_experiment(config).cells
    assert get_means(cell.environment, cell.actions) == VALUES_FROM_FILE_ORDER


def test_results_stored_without_an_order_still_open(tmp_path, write_file, graph):
    text = EXPERIMENT + f'kind = "Bernoulli"\nmean_losses = {VALUES}\n'
    (expected,) = cb.run_experiment(write_file(text + 'order = "items"'), tmp_path / "results")
    record_path = tmp_path / "results" / "experiment.json"
    record = json.loads(record_path.read_text())
    del record["settings"]["environments"][0]["order"]
    record_path.write_text(json.dumps(record))
    with pytest.warns(UserWarning, match="Stored runs follow"):
        (actual,) = cb.run_experiment(write_file(text), tmp_path / "results")
    assert actual.regret.tolist() == expected.regret.tolist()
