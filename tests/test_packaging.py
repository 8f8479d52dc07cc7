"""The wheel's tests run on a copy of some folders, so those must hold all that they import."""

import re
import tomllib

from tests.support import ROOT


def test_cibuildwheel_copies_what_the_tests_import():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    imported = {
        name
        for path in (ROOT / "tests").rglob("*.py")
        for name in re.findall(r"^(?:from|import) (\w+)", path.read_text(encoding="utf-8"), re.M)
    }
    folders = {name for name in imported - {"lucid"} if (ROOT / name).is_dir()}
    assert "tests" in folders
    assert folders <= set(settings["tool"]["cibuildwheel"]["test-sources"])
