import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `python docs/generate.py`"


def test_the_tutorial_shows_its_whole_file_in_under_60_lines():
    source = (ROOT / "examples/tutorial/softsign.py").read_text()
    assert source in (ROOT / "docs/tutorial.md").read_text()
    assert source.count("\n") < 60
