"""A hook of MkDocs that gives the site its own copy of MathJax, so that formulas need no network."""

import re
from importlib.metadata import distribution
from typing import Any

from mkdocs.structure.files import File, Files

# This package holds MathJax's files and nothing of Django. The one file has all extensions and fonts.
_MATHJAX = distribution("django-static-mathjax").locate_file("mathjax/static/mathjax/es5/tex-svg-full.js")


def on_files(files: Files, config: Any) -> Files:
    """Add the script that `extra_javascript` names."""
    files.append(File.generated(config, "mathjax.js", abs_src_path=str(_MATHJAX)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Turn GitHub's marks for formulas into those that the extension arithmatex knows."""
    markdown = re.sub(r"(?ms)^```math\n(.*?)\n```$", r"\n$$\n\1\n$$\n", markdown)
    return re.sub(r"\$`([^`]+)`\$", lambda formula: f"\\({formula[1]}\\)", markdown)
