"""What differs on other machines: encodings, links, and the packages that are there."""

import ast
import importlib.metadata
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
FOLDERS = ("ascnet", "pipelines", "tuning")


@pytest.fixture(scope="module")
def setup():
    with mock.patch("setuptools.setup") as called:
        runpy.run_path(ROOT / "setup.py")
    return called.call_args.kwargs


def source_files():
    paths = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def test_every_import_is_a_dependency_with_a_lower_bound(setup):
    imported = set()
    for path in (path for path in source_files() if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    providers = importlib.metadata.packages_distributions()
    needed = {
        canonicalize_name(providers.get(name, [name])[0])
        for name in imported - sys.stdlib_module_names - {"ascnet"}
    }
    required = [Requirement(line) for line in setup["install_requires"]]
    assert needed - {one.name for one in required} == set()
    assert [one.name for one in required if ">=" not in str(one.specifier)] == []


def test_every_file_beside_the_code_is_packaged(setup):
    patterns = ["*.py", ".*", *FOLDERS, *setup["package_data"][""]]
    for path in source_files():
        assert any(map(path.match, patterns)), path
        assert (path.parent / "__init__.py").exists(), path


def test_a_checkout_without_symlinks_works(spawn, tmp_path, monkeypatch):
    """Git on Windows writes a link as a small text file."""
    for folder in FOLDERS:
        ignored = shutil.ignore_patterns("__pycache__", *FOLDERS)
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignored)
    for link in FOLDERS[1:]:
        (tmp_path / "ascnet" / link).write_text(f"../{link}")
    monkeypatch.chdir(tmp_path)
    script = "from ascnet import pipelines, tuning; print(pipelines.__file__, tuning.__file__)"
    out, err = spawn("-c", script).communicate()
    assert out.split() == [str(tmp_path / link / "__init__.py") for link in FOLDERS[1:]], err


def test_standard_output_is_utf8_in_any_locale(manifest, spawn, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    recording = shutil.copy(manifest.parent / "audio/low/low0/0.wav", tmp_path / "駅 é.wav")
    model = tmp_path / "model.tflite"
    process = spawn("-m", "ascnet", "predict", model, recording, PYTHONIOENCODING="cp1252")
    assert "駅 é.wav,".encode() in process.stdout.buffer.read(), process.stderr.read()
