"""Rules for the tests themselves."""

import ast

import pytest

from tests.support.paths import ROOT


def imported_tests(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = "tests" if node.level else None
            names += [".".join(filter(None, (package, node.module, e.name))) for e in node.names]
    return [
        name
        for name in names
        if name.startswith("tests.") and (".test_" in name or ".conftest" in name)
    ]


def test_no_module_imports_a_test_module():
    """What tests share belongs in tests/support, or in the end-to-end tests' harness."""
    files = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]

    found = {str(file): names for file in files if (names := imported_tests(file.read_bytes()))}

    assert found == {}


@pytest.mark.parametrize(
    "line",
    [
        "import tests.unit.test_a",
        "from tests.unit import test_a",
        "from tests.unit.test_a import helper",
        "from tests.conftest import helper",
        "from .test_a import helper",
    ],
)
def test_each_way_to_import_one_is_noticed(line):
    assert imported_tests(line)
