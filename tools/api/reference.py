"""The API reference, as Markdown."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from types import ModuleType

from tools.api.names import Entry, exports, members, modules, public_bases, public_classes


def _bullets(section: re.Match[str]) -> str:
    body = re.sub(r"^ {8,}", "  ", section[2], flags=re.M)
    return f"{section[1]}\n" + re.sub(r"^    ([^:\n]+):", r"- `\1`:", body, flags=re.M)


def _markdown(doc: str) -> str:
    """A docstring with its "Args:" and "Attributes:" as lists, which would run into one line."""
    return re.sub(r"^((?:Args|Attributes):\n)((?: {4}.*\n?)+)", _bullets, doc, flags=re.M)


def _listed(entries: list[Entry]) -> str:
    return ", ".join(f"`{entry.short_name}`" for entry in entries)


def _members(entry: Entry) -> Iterator[str]:
    bases = public_bases(entry.value)
    if bases:
        yield f"Derives from `{public_classes()[bases[0]]}`."
    bullets, attributes, specials = [], [], []
    for member in members(entry):
        if member.short_name.startswith("_"):
            specials.append(member)
        elif member.is_constant:
            attributes.append(member)
        elif not bases or member.doc != inspect.getdoc(getattr(bases[0], member.short_name, None)):
            doc = textwrap.indent(_markdown(member.doc), "    ").lstrip()
            bullets.append(f"- `{member.short_name}{member.signature}`: {doc}")
        elif member.short_name == "forward":
            # It has no description of its own, but shows how to call the layer.
            yield f"Called with `{member.signature}`."
    if attributes:
        yield f"Attributes: {_listed(attributes)}."
    if specials:
        yield f"Special methods: {_listed(specials)}."
    if bullets:
        yield "\n".join(bullets)


def _section(module: ModuleType, first_names: dict[object, str]) -> Iterator[str]:
    yield f"# {module.__name__}"
    yield inspect.getdoc(module) or ""
    entries = exports(module)
    if constants := [entry for entry in entries if entry.is_constant]:
        yield f"Constants and type aliases: {_listed(constants)}."
    entries = [entry for entry in entries if not entry.is_constant]
    if aliases := [first_names[entry.value] for entry in entries if entry.value in first_names]:
        yield f"Also found here: {', '.join(f'`{name}`' for name in aliases)}."
    for entry in [entry for entry in entries if entry.value not in first_names]:
        first_name = first_names.setdefault(entry.value, entry.name)
        yield f"## {entry.name}"
        if first_name != entry.name:
            yield f"Another name for `{first_name}`."
            continue
        if entry.signature:
            yield f"`{entry.short_name}{entry.signature}`"
        yield _markdown(entry.doc)
        if isinstance(entry.value, type):
            yield from _members(entry)


def pages() -> dict[str, str]:
    """The page of each public module, by the module's name."""
    first_names: dict[object, str] = {}
    # An old spelling such as `nn.util` sorts first, but must not be the one that is described.
    sections = {
        module.__name__: "\n\n".join(_section(module, first_names)) + "\n"
        for module in sorted(modules(), key=lambda module: module.__name__ == "lucid.nn.util")
    }
    return dict(sorted(sections.items()))
