"""Imports run one way, and the package holds all its folders."""

import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LEVELS = {"dialects": 0, "frontends": 1, "backends": 1, "passes": 2, "api": 3, "tools": 4}


def imported_folders(path):
    package = ["quantir", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = package[: len(package) - node.level + 1] + (node.module.split(".") if node.module else [])
            yield from [module[1]] if len(module) > 1 else (alias.name for alias in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            assert not {name.split(".")[0] for name in names} & {"quantir", *LEVELS}, f"{path}: not relative"


@pytest.mark.parametrize("folder", LEVELS)
def test_imports_run_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for other in set(imported_folders(path)) - {folder}:
            assert LEVELS[other] < LEVELS[folder], f"{path} imports {other}"


def test_the_wheel_holds_every_source_file_under_quantir(tmp_path):
    source = tmp_path / "source"
    for folder in ("quantir", *LEVELS):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    files = [path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()]
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    packed = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info" not in name}
    assert packed == {(file if file.parts[0] == "quantir" else "quantir" / file).as_posix() for file in files}
