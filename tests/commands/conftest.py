import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import quantir
from quantir.tools.main import quantir as group

DIGITS = Path(__file__).parents[2] / "examples/digits"


@pytest.fixture(scope="session")
def digits_folder(tmp_path_factory):
    folder = shutil.copytree(DIGITS, tmp_path_factory.mktemp("digits") / "files")
    model = quantir.load(folder / "digits.relay")
    quantir.save(quantir.quantize(model, folder / "calibration.npz"), folder / "int8.mlir")
    return folder


@pytest.fixture
def cli(digits_folder, tmp_path, monkeypatch):
    """Runs a command line in a copy of the digits example, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(shutil.copytree(digits_folder, tmp_path / "my données"))

    def invoke(line, *more, status=0):
        result = CliRunner().invoke(group, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert status or not result.stderr
        assert status != 1 or result.stderr.count("error: ") == 1
        return result.stderr if status else result.stdout

    return invoke
