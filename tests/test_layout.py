import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {"dre.cli": "cli", "dre.flows": "flows", "dre.tasks": "tasks"}
FORBIDDEN = {
    "dre": {"dre.cli", "dre.flows", "dre.tasks", "prefect", "prefect_dask", "mlflow"},
    "tasks": {"dre.cli", "dre.flows"},
    "flows": {"dre.cli", "mlflow"},
    "cli": {"mlflow"},
}


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*.py") if not path.parent.is_symlink()]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder):
    found = [(path.name, name) for path in sources(folder) for name in imports(path)]
    assert found
    assert [pair for pair in found if any(f"{pair[1]}.".startswith(f"{no}.") for no in FORBIDDEN[folder])] == []


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(path.parent.relative_to(ROOT).parts) for path in sources("dre")} | set(LAYERS)


def test_the_mlflow_folder_does_not_shadow_the_library():
    assert (ROOT / "mlflow" / "MLproject").exists()
    assert not (ROOT / "mlflow" / "__init__.py").exists()
