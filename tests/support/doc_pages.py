"""The blocks and links of a Markdown page. As a script, runs a page's blocks in the current folder."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "py": "python"}
MARK = re.compile(r"<!--\s*(?:not run|file:\s*(?P<file>.+?))\s*-->\s*\Z")


class Block(NamedTuple):
    line: int
    text: str
    language: str | None
    file: str | None


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    """Those to run, and those that `<!-- file: NAME -->` says to save. `<!-- not run -->` leaves one out."""
    mark = None
    for token in tokens_of(page):
        if token.type == "fence":
            language, file = LANGUAGES.get(token.info.strip()), mark and mark["file"]
            if file or (language and not mark):
                yield Block(token.map[0] + 1, token.content, language, file)
        mark = MARK.search(token.content) if token.type == "html_block" else None


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens, seen = tokens_of(page), Counter()
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            parts = (part.content for part in tokens[number + 1].children if part.type != "html_inline")
            slug = re.sub(r"[^\w\- ]", "", "".join(parts).lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def broken_links(page):
    for child in (child for token in tokens_of(page) for child in token.children or ()):
        link = child.attrGet("href") or child.attrGet("src")
        if link and not (parts := urlsplit(link)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            has_anchor = parts.fragment and target.suffix == ".md"
            if not target.exists() or (has_anchor and unquote(parts.fragment) not in anchors_of(target)):
                yield link


def run(page):
    """Python blocks share their variables. Each shell block has a shell of its own."""
    variables = {"__name__": "__main__"}
    sys.path[0] = ""  # as at Python's prompt
    for block in blocks_of(page):
        print(f"--- {page.name}, line {block.line}", flush=True)
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            exec(compile("\n" * block.line + block.text, str(page), "exec"), variables)
        elif code := subprocess.run(["bash", "-ex", "-c", block.text], check=False).returncode:
            sys.exit(f"{page.name}, line {block.line}: a command exited with {code}")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
