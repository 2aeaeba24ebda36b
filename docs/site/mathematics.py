"""A hook of MkDocs that typesets formulas as MathML while building, so that the pages need no script."""

import html
import re
from typing import Any

from latex2mathml.converter import convert
from mkdocs.plugins import get_plugin_logger

_log = get_plugin_logger("mathematics")
_EQUIVALENTS = {"{aligned}": "{align*}", r"\arg": r"\operatorname{arg}"}
_MARKED_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Turn GitHub's marks for formulas into the plain dollar signs that the notebooks use."""
    markdown = re.sub(r"(?ms)^```math\n(.*?)\n```$", r"\n$$\n\1\n$$\n", markdown)
    return re.sub(r"\$`([^`]+)`\$", lambda formula: f"\\({formula[1]}\\)", markdown)


def on_page_content(content: str, page: Any, **_: Any) -> str:
    """Replace each formula that the extension arithmatex has marked."""

    def typeset(formula: re.Match[str]) -> str:
        element, latex = formula[1], html.unescape(formula[2])
        for unknown_to_the_converter, equivalent in _EQUIVALENTS.items():
            latex = latex.replace(unknown_to_the_converter, equivalent)
        mathml = convert(latex, display="block" if element == "div" else "inline")
        unknown = re.search(r">(\\[A-Za-z]+|&)<", mathml)
        if unknown:
            _log.warning("%s: cannot typeset %s in %s", page.file.src_uri, unknown[1], latex)
        return f'<{element} class="formula">{mathml}</{element}>'

    return _MARKED_FORMULA.sub(typeset, content)
