"""Experiment files: the accepted keys and values, and the error messages."""

from inspect import signature
from pathlib import Path

import pytest

import combband as cb
from combband.experiments.config import build_experiment, read_config
from combband.experiments.csv_reports import format_items_csv
from combband.experiments.schema import KINDS
from combband.potentials import resolve_potential

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
VALID = """
horizon = 3
[[actions]]
kind = "MSets"
d = 3
m = 1
[[environments]]
kind = "Bernoulli"
mean_losses = [0.1, 0.2, 0.3]
[[learners]]
kind = "OSMD"
"""
LABELLED = VALID.replace("m = 1", 'm = 1\nitems = ["a", "b", "c"]')


@pytest.fixture
def load_experiment(tmp_path):
    def load_experiment(text, **files):
        for name, data in {"experiment": text, **files}.items():
            (tmp_path / name).write_text(data)
        return build_experiment(read_config(tmp_path / "experiment"))

    return load_experiment


def test_examples_cover_paths_matchings_and_msets():
    families = {
        type(cell.actions)
        for path in EXAMPLES
        for cell in build_experiment(read_config(path)).cells
    }
    assert families >= {cb.Paths, cb.Matchings, cb.MSets}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "Did you mean 'horizon'"),
        ("[[learners]]", "[[learner]]", "Did you mean 'learners'"),
        ("mean_losses", "mean_loss", "environment 'Bernoulli'.*Did you mean 'mean_losses'"),
        ('"OSMD"', '"OSMD"\netta = 1', "Did you mean 'eta'"),
        ('"OSMD"', '"osmd"', "Did you mean 'OSMD'"),
        ('kind = "OSMD"', 'knd = "OSMD"', "'kind', not 'knd'"),
        ('"OSMD"', '"OSMD"\nruns = 5', "'runs' belongs at the top"),
        ('"OSMD"', '"OSMD"\neta = "0.1"', "eta must be a number"),
        ('"OSMD"', '"OSMD"\n[[learners]]\nkind = "OSMD"', "duplicate name"),
        ('"OSMD"', '"simulate"', "no kind 'simulate'"),
        ('"Bernoulli"', '"Function"', "no kind 'Function'"),
        ('"Bernoulli"', '"Bernoulli"\nactions = ["MSet"]', "Did you mean 'MSets'"),
        (
            '"Bernoulli"\nmean_losses = [0.1, 0.2, 0.3]',
            '"Hard"\ncorrelated = "no"',
            "true or false",
        ),
        ("m = 1", "", "'m' is missing"),
        ("d = 3", "d = 4", "has 3 items, but the actions have 4"),
        ("0.3]", "3]", r"must lie in \[0, 1\]"),
        ("[0.1, 0.2, 0.3]", '"__import__(1)"', "there is no file"),
        ("[0.1, 0.2, 0.3]", '{edge = "delay"}', "only Paths and SpanningTrees"),
        ("horizon = 3", "horizon = 0", "at least 1"),
        ("horizon = 3", "horizon: 3", "line 2"),
    ],
)
def test_invalid_config_is_rejected_before_directory_creation(tmp_path, old, new, message):
    (tmp_path / "e.toml").write_text(VALID.replace(old, new))
    with pytest.raises(ValueError, match=message):
        cb.run_experiment(tmp_path / "e.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_settings_ignore_comments_key_order_and_defaults(load_experiment):
    reformatted = "# note\nseed = 0\n" + VALID.replace("d = 3\nm = 1", "m = 1\nd = 3")
    assert load_experiment(reformatted).config.settings == load_experiment(VALID).config.settings


def test_environment_actions_key_selects_action_sets(load_experiment):
    text = """
    horizon = 3
    learners = [{kind = "OSMD"}, {kind = "FTPL"}]
    environments = [{kind = "Hard"}, {kind = "Table", losses = "table", actions = ["Explicit"]}]
    [[actions]]
    kind = "Explicit"
    rows = "rows"
    [[actions]]
    kind = "Product"
    factors = [{kind = "MSets", d = 2, m = 1}, {kind = "AtMost", d = 3, m = 2}]
    """
    cells = load_experiment(text, rows="x,y\n1,0\n0,1\n", table="y,x\n" + "0.5,0.25\n" * 3).cells
    pairs = [("Explicit", "Hard"), ("Explicit", "Table"), ("Product", "Hard")]
    assert [c.names for c in cells] == [
        (*pair, name) for pair in pairs for name in ("OSMD", "FTPL")
    ]
    assert cells[2].environment.stream(cells[2].actions, 3, None)(0, 1)[0].tolist() == [[0.25, 0.5]]
    assert cells[-1].actions.count() == 2 * 7


def test_labelled_means_are_matched_to_items(load_experiment):
    text = LABELLED.replace("[0.1, 0.2, 0.3]", '"means"')
    (cell,) = load_experiment(text, means="c,a,b\n0.3,0.1,0.2\n").cells
    assert cell.environment.mean_losses == (0.1, 0.2, 0.3)
    with pytest.raises(ValueError, match="do not match the items"):
        load_experiment(text.replace("Bernoulli", "Phased"), means="c,a,z\n0.3,0.1,0.2\n")


def test_loss_table_header_labels_items_csv(load_experiment):
    text = VALID.replace('"Bernoulli"\nmean_losses = [0.1, 0.2, 0.3]', '"Table"\nlosses = "table"')
    experiment = load_experiment(text, table="date,a,007,c\n" + "1 May,0.1,0.2,0.3\n" * 3)
    assert format_items_csv(experiment).split()[1:] == [b"MSets,0,a", b"MSets,1,'007", b"MSets,2,c"]


def test_utf16_config_with_hybrid_potential_is_parsed(tmp_path):
    (tmp_path / "e.toml").write_text(VALID + 'potential = "hybrid:0.5"', encoding="utf-16")
    (cell,) = build_experiment(read_config(tmp_path / "e.toml")).cells
    assert resolve_potential(cell.learner.potential) is cb.hybrid(0.5)


def test_edge_attribute_losses_are_aligned_with_items(load_experiment):
    text = VALID.replace('"MSets"\nd = 3\nm = 1', '"SpanningTrees"\ngraph = "graph"')
    text = text.replace("[0.1, 0.2, 0.3]", '{edge = "loss"}')
    graph = "source,target,loss\na,b,0.1\nb,c,0.2\na,c,0.3\n"
    (cell,) = load_experiment(text, graph=graph).cells
    edges = [u + v for u, v, _ in cell.actions.items]
    assert dict(zip(edges, cell.environment.mean_losses, strict=True)) == {
        "ab": 0.1,
        "bc": 0.2,
        "ac": 0.3,
    }
    with pytest.raises(ValueError, match="edge b - c needs a number"):
        load_experiment(text, graph=graph.replace("0.2", ""))


def test_internal_type_error_is_not_reported_as_invalid_input(load_experiment, monkeypatch):
    monkeypatch.setattr(cb.OSMD, "tune", lambda *_: len(None))
    with pytest.raises(TypeError):
        load_experiment(VALID)


REQUIRED_ARGUMENTS = {
    "MSets": {"d": "3", "m": "1"},
    "AtMost": {"d": "3", "m": "1"},
    "Matchings": {"rows": "1", "columns": "3"},
    "Paths": {"graph": '"graph"', "source": '"a"', "target": '"c"'},
    "SpanningTrees": {"graph": '"graph"'},
    "Explicit": {"rows": "[[1, 0, 0], [0, 1, 1]]"},
    "Product": {"factors": '[{kind = "MSets", d = 3, m = 1}]'},
    "Bernoulli": {"mean_losses": "[0, 0, 1]"},
    "Phased": {"mean_losses": "[[0, 0, 1]]"},
    "Table": {"losses": "[[0, 0, 1]]"},
}
TOML_VALUES = [
    *('"text"', "2", "0.5", "true", "2020-01-01", "[]", "{}", "{edge = 1}", '["a", "b", "c"]'),
    *('[["a", "b", "c"]]', "[[1], [2], [3]]", "[{}, {}, {}]", "[0, 2020-01-01, 0]"),
]


@pytest.mark.parametrize(("section", "kind"), [(s, kind) for s in KINDS for kind in KINDS[s]])
def test_value_of_any_toml_type_is_accepted_or_raises_value_error(load_experiment, section, kind):
    def format_config(arguments):
        pairs = "".join(f", {key} = {value}" for key, value in arguments.items())
        entries = {
            "actions": '{kind = "MSets", d = 3, m = 1}',
            "environments": '{kind = "Bernoulli", mean_losses = "means"}',
            "learners": '{kind = "OSMD"}',
            section: f'{{kind = "{kind}"{pairs}}}',
        }
        return "horizon = 1\n" + "".join(f"{key} = [{entry}]\n" for key, entry in entries.items())

    required_arguments = REQUIRED_ARGUMENTS.get(kind, {})
    assert load_experiment(
        format_config(required_arguments), graph="a,b\nb,c\na,c\n", means="0.5,0.5,0.5"
    ).cells
    for key in [*signature(getattr(cb, kind)).parameters, "name", "actions", "directed"]:
        error_count = 0
        for value in TOML_VALUES:
            try:
                load_experiment(format_config(required_arguments | {key: value}))
            except ValueError:
                error_count += 1
        assert error_count >= len(TOML_VALUES) // 2, key
