"""What differs on other machines: encodings, links, and the packages that are there."""

import ast
import importlib.metadata
import runpy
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
