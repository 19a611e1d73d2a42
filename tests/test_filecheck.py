"""Runs each lit test in `filecheck/`."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent / "filecheck"
FILES = sorted(str(path.relative_to(ROOT)) for suffix in ("mlir", "relay") for path in ROOT.rglob(f"*.{suffix}"))


@pytest.mark.parametrize("file", FILES)
def test_lit(file, tmp_path):
    command = [Path(sys.executable).with_name("lit"), "-v", f"-Dscratch={tmp_path}", ROOT / file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
