"""The commands and code in the docs run, and their links lead somewhere."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import doc_pages

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "instances" / "README.md"]
OTHER_PAGES = [*ROOT.glob("models/*.md"), *ROOT.glob("notebooks/**/*.md"), *ROOT.glob("benchmarks/*.md")]
PAGE_SECONDS = 600


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_page(page, folder):
    """The exit code and the output of the page's blocks, with this interpreter's commands on the PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    with subprocess.Popen(
        [sys.executable, doc_pages.__file__, page],
        cwd=folder,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg", "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=PAGE_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output


@pytest.mark.parametrize("page", [page for page in MANUAL if any(doc_pages.blocks_of(page))], ids=name_of)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path):
    code, output = run_page(page, tmp_path)
    assert code == 0, output[-4000:]


@pytest.mark.parametrize("page", [*MANUAL, *sorted(OTHER_PAGES)], ids=name_of)
def test_relative_links_resolve(page):
    assert list(doc_pages.broken_links(page)) == []


def test_blocks_share_files_and_variables(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "<!-- file: mine.py -->\n```python\nanswer = 6\n```\n"
        "```python\nfrom mine import answer\n```\n"
        "<!-- not run -->\n```sh\nfalse\n```\n"
        "```sh\necho 7 > seven\n```\n"
        "```python\nprint('product', answer * int(open('seven').read()))\n```\n"
    )
    code, output = run_page(page, tmp_path)
    assert code == 0
    assert "product 42" in output


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "python\nassert False"])
def test_a_failing_block_is_noticed(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"<!-- not run -->\nText between.\n\n```{block}\n```\n")
    code, output = run_page(page, tmp_path)
    assert code == 1
    assert "page.md, line 4" in output


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# A `b`, c\n[1](#a-b-c) [2](page.md) [3](https://example.org) `[4](code)`\n\n"
        "| x |\n|---|\n| [5](gone.md) ![6](gone.png) [7](page.md#gone) |\n"
    )
    assert list(doc_pages.broken_links(page)) == ["gone.md", "gone.png", "page.md#gone"]
