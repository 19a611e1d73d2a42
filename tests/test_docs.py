"""Runs the `python` and `sh` blocks of each page in order, and follows its links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)))
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples" / "digits", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests" / "data", tmp_path / "data")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = [
        code if language == "python" else f"subprocess.run(['bash', '-eo', 'pipefail', '-c', {code!r}], check=True)"
        for language, code in blocks(page)
    ]
    # Importing TVM imports torch where it can, which takes seconds.
    prelude = "import subprocess, sys" + ("" if "torch" in "".join(steps) else "; sys.modules['torch'] = None")
    (tmp_path / "page.py").write_text("\n".join([prelude, *steps]))
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
