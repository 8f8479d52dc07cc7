"""Every Python block in the manual runs, and every link between its pages leads somewhere."""

import json
import re

import pytest

from tests.support import ROOT, run_python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(python_blocks(page)), encoding="utf-8")
    done = run_python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_site_builds_and_its_search_finds_pages_and_names(tmp_path):
    pytest.importorskip("mkdocs")
    command = f"from mkdocs.__main__ import cli; cli(['build', '--site-dir', {str(tmp_path)!r}])"
    done = run_python(command, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    index = json.loads((tmp_path / "search" / "search_index.json").read_text(encoding="utf-8"))
    assert {"lucid.nn.LSTM", "Performance", "Adding an op"} <= {x["title"] for x in index["docs"]}
