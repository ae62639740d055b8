"""Tests that shared test code is in tests/harness or tests/factories, and that browser tests are in tests/e2e."""

import ast
import re

from tests.factories.common import ROOT


def find_imports(module_pattern, allowed_directories=()):
    """Return (file, name) for each import under tests/ that matches `module_pattern` outside `allowed_directories`."""
    matches = []
    for path in (ROOT / "tests").rglob("*.py"):
        if path.relative_to(ROOT / "tests").parts[0] in allowed_directories:
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (prefix + alias.name for alias in node.names)
                matches += [(str(path.relative_to(ROOT)), name) for name in names if re.match(module_pattern, name)]
    return matches


def test_tests_import_shared_code_only_from_the_harness_and_factories():
    assert find_imports(r"benchmarks\b|tests\.(?!harness\b|factories\b|compatibility\.snapshots\b)") == []


def test_only_end_to_end_tests_use_a_browser():
    assert find_imports(r"playwright\b|tests\.harness\.browser\b", allowed_directories=("e2e", "harness")) == []
