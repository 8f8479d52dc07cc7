"""Hooks for MkDocs, which knows only docs/. The README is the front page, its table the menu."""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from tools.api import reference
from tools.api.names import ROOT

_DOCS = ROOT / "docs"
# Code comes first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?!https?:|#)(?P<target>[^)#]+)")


def _address(path: Path) -> str:
    """Where a file of the repository is in the site. Source files and folders become pages."""
    if path.is_relative_to(_DOCS):
        return path.relative_to(_DOCS).as_posix()
    if path == ROOT / "README.md":
        return "index.md"
    return "-".join(path.relative_to(ROOT).parts).removesuffix(".md").lower() + ".md"


def _text(path: Path) -> str:
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        return title + "".join(f"- [{x.name}]({path.name}/{x.name})\n" for x in _scripts(path))
    text = path.read_text("utf-8")
    return text if path.suffix == ".md" else f"{title}````\n{text}````\n"


def _scripts(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.py"))


def _relinked(path: Path, linked: list[Path]) -> str:
    """A file's page, with links to addresses in the site. Their files are added to `linked`."""

    def relink(match: re.Match[str]) -> str:
        if not match["target"]:
            return match[0]
        linked.append(Path(os.path.normpath(path.parent / match["target"])))
        return f"]({_address(linked[-1])}"

    text = _text(path)
    is_source = path.is_file() and path.suffix != ".md"
    return text if is_source else _CODE_OR_LINK.sub(relink, text)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages: dict[str, str] = {}
    pending = [ROOT / "README.md", *_DOCS.glob("*.md")]
    while pending:
        path = pending.pop()
        if _address(path) not in pages and path.suffix != ".png":
            pages[_address(path)] = _relinked(path, pending)
    modules = reference.pages()
    pages["api.md"] += "\n" + "".join(f"- [{name}](api/{name}.md)\n" for name in modules)
    pages |= {f"api/{name}.md": text for name, text in modules.items()}
    for address, text in pages.items():
        if (original := files.get_file_from_path(address)) is not None:
            files.remove(original)
        files.append(File.generated(config, address, content=text))

    menu = re.findall(r"^\| \[(.+?)\]\((.+?)\)", pages["index.md"].partition("## Manual")[2], re.M)
    config.nav = [
        {"Start": "index.md"},
        *({title: address} for title, address in menu),
        {"Modules": [{name: f"api/{name}.md"} for name in modules]},
    ]
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Drop the word that keeps a block out of the tests, which would undo its fence here."""
    return re.sub(r"^(```\w+) .*$", r"\1", markdown, flags=re.M)
