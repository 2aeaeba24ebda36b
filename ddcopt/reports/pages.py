"""HTML from the Jinja templates in templates/, in which users' text stays text."""

from decimal import Decimal
from math import isfinite

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ddcopt.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.filters["number"] = lambda value: "" if value is None else f"{Decimal(value):,f}"
_TEMPLATES.tests["finite"] = isfinite


def as_html(template: str, **values: object) -> str:
    """The template of this name, filled with these values."""
    return _TEMPLATES.get_template(template).render(values)
