import pytest

from combband.experiments import plots, sweep_reports


@pytest.fixture
def stub_plots(monkeypatch):
    """Replace each figure, which takes most of a small experiment's time, with its inputs."""

    def describe_figure(outcomes, *arguments):
        return repr(
            [(o.names, o.regret.tolist()) for o in outcomes] + list(arguments[-2:])
        ).encode()

    monkeypatch.setattr(plots, "render_regret_plot", describe_figure)
    monkeypatch.setattr(sweep_reports, "render_sweep_plot", describe_figure)


@pytest.fixture
def read_files():
    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file() and path.name[0] != ".")
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}

    return read_files
