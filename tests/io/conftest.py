import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_file(text, name="data.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file
