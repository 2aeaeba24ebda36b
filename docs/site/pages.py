"""A hook of MkDocs that gathers the site's pages from all over the repository.

Every page keeps its path, so the links of the plain Markdown hold. A notebook, a source file or a folder that
a page links to becomes a page too. The reference is made from the docstrings and from `--help`.
"""

import importlib
import inspect
import io
import os
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import typer
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel
from nbconvert import MarkdownExporter
from rich.text import Text
from typer import rich_utils

from ddcopt.cli.app import build_app

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ["ddcopt"] + [
    f"ddcopt.{name}" for name in ("heuristics", "simulation", "studies", "generators", "formats", "reports")
]
_PAGES = ("*.md", "docs/*.md", "models/*.md", "instances/*.md", "notebooks/*.md", "notebooks/*.ipynb")
_CODE_OR_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?![a-z]+:)([^)#\s]+)(#[^)\s]*)?\)")
_PICTURES = (".png", ".svg")
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_config(config: Any) -> None:
    """Add the notebooks and the reference to the navigation, which must list every other page."""
    sections = {title: entries for section in config.nav for title, entries in section.items()}
    notebooks = sorted(ROOT.glob("notebooks/*.ipynb"), key=lambda path: int(path.name.split("-")[0]))
    sections["Learn"][-1]["The course"] += map(_address, notebooks)
    python_pages = [{package: f"reference/{package}.md"} for package in PACKAGES]
    sections["Look something up"][1:1] = ["reference/commands.md", {"Python": python_pages}]
    if unlisted := set(map(_address, _pages())) - set(_addresses(config.nav)):
        raise PluginError(f"the navigation in mkdocs.yml lacks {', '.join(sorted(unlisted))}")


def _pages() -> list[Path]:
    return [path for pattern in _PAGES for path in ROOT.glob(pattern)]


def on_files(files: Files, config: Any) -> Files:
    """Add the pages of the navigation, and all that they link to."""
    in_navigation = set(_addresses(config.nav))
    contents: dict[str, str | bytes] = {"reference/commands.md": _commands_page(), **_python_pages()}
    waiting = _pages()
    while waiting:
        path = waiting.pop()
        if _address(path) not in contents:
            contents |= _contents_for(path, waiting)
    for address, content in contents.items():
        inclusion = InclusionLevel.INCLUDED if address in in_navigation else InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, address, content=content, inclusion=inclusion))
    return files


def _addresses(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    else:
        for part in entry.values() if isinstance(entry, dict) else entry:
            yield from _addresses(part)


def _address(path: Path) -> str:
    """Where a file or a folder of the repository is among the site's sources."""
    name = (path / "README.md" if path.is_dir() else path).relative_to(ROOT).as_posix()
    name = re.sub(r"(^|/)\.", r"\1dot-", name)  # web servers hide names such as .ci
    return name if name.endswith((".md", *_PICTURES)) else f"{name}.md"


def _contents_for(path: Path, linked: list[Path]) -> dict[str, str | bytes]:
    """The page for a path, and its pictures, by address. The paths that it links to are added to `linked`."""
    address, name = _address(path), path.relative_to(ROOT).as_posix()
    if path.suffix in _PICTURES:
        return {address: path.read_bytes()}
    if path.is_dir() and (path / "README.md").exists():
        return _contents_for(path / "README.md", linked)
    if path.is_dir():
        members = sorted(each.name for each in path.iterdir() if each.suffix in (".py", ".ipynb"))
        listing = "".join(f"- [`{member}`]({member})\n" for member in members)
        return {address: f"{_NOT_SEARCHED}# {name}/\n\n{_relinked(listing, path, linked)}"}
    if path.suffix == ".ipynb":
        resources = {"unique_key": path.stem}
        text, resources = MarkdownExporter().from_filename(str(path), resources)
        pictures = {_address(path.parent / file): data for file, data in resources["outputs"].items()}
        return {address: _relinked(text, path.parent, linked), **pictures}
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return {address: _relinked(text, path.parent, linked)}
    return {address: f"{_NOT_SEARCHED}# `{name}`\n\n`````{path.suffix[1:]}\n{text}\n`````\n"}


def _relinked(text: str, folder: Path, linked: list[Path]) -> str:
    def relink(match: re.Match[str]) -> str:
        target = (folder / match[1]).resolve() if match[1] else None
        if target is None or not target.exists():  # MkDocs reports a broken link
            return match[0]
        linked.append(target)
        return f"]({Path(os.path.relpath(ROOT / _address(target), folder)).as_posix()}{match[2] or ''})"

    return _CODE_OR_LINK.sub(relink, text)


def _commands_page() -> str:
    rich_utils.MAX_WIDTH = 90  # the site's column, whatever the terminal of the build
    return "\n\n".join(["# Commands", *_help_sections(typer.main.get_command(build_app()), "ddcopt")])


def _help_sections(command: Any, name: str) -> Iterator[str]:
    """The `--help` of a command, and of each command below it."""
    with redirect_stdout(io.StringIO()) as printed:
        command.get_help(command.context_class(command, info_name=name))
    text = Text.from_ansi(printed.getvalue()).plain.strip("\n")  # Typer forces colours in CI
    yield f"## `{name}`\n\n```text\n{text}\n```"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _help_sections(subcommand, f"{name} {word}")


def _python_pages() -> dict[str, str]:
    """A page for each public package. A name that two of them export is described on the first."""
    pages, described = {}, set()
    for package in PACKAGES:
        module = importlib.import_module(package)
        parts = [f"# `{package}`", inspect.getdoc(module) or ""]
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            is_defined = hasattr(value, "__qualname__")
            source = f"{value.__module__}.{value.__qualname__}" if is_defined else f"{package}.{name}"
            parts.append(
                f"## {name}\n\nSee [`{name}`][{source}]." if source in described else f"::: {source}"
            )
            described.add(source)
        pages[f"reference/{package}.md"] = "\n\n".join(parts)
    return pages
