"""A result that shows itself as an offline page, from a template that escapes text."""

from abc import ABC, abstractmethod
from base64 import b64encode
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from .._inputs import name_of, readable


class Page(ABC):
    """A result with a summary, tables and pictures."""

    _template: ClassVar[str]

    @abstractmethod
    def _pictures(self) -> dict[str, bytes]:
        """Draw the SVG documents that the template names."""

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: Any = None,
        metadata: Any = None,
    ) -> str:
        """Write the summary, the tables and the plots as one offline page.

        It needs matplotlib, from the ``plot`` extra.

        Parameters
        ----------
        path : path-like, default=None
            The file to write, if any.
        title : str, default=None
            The page's heading.
        metadata : dict, default=None
            Facts to list under it, such as the model's version and its owner. Both are
            written as text.

        Returns
        -------
        str
            The page.
        """
        if not hasattr(metadata, "items") and metadata is not None:
            raise TypeError(
                f"metadata must be a dict, such as {{'owner': 'Risk'}}; got "
                f"{metadata!r}."
            )
        facts = (
            []
            if metadata is None
            else [(_text(k), _text(v)) for k, v in metadata.items()]
        )
        heading = None if title is None else _text(title)
        page = self._render(
            pictures=self._pictures(), whole=True, heading=heading, facts=facts
        )
        if path is not None:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        return page

    def _repr_html_(self) -> str:
        try:
            return self._render(pictures=self._pictures())
        except ImportError as error:
            return self._render(pictures={}, missing=error)

    def _render(self, **context: Any) -> str:
        return _templates().get_template(self._template).render(report=self, **context)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader(__package__), autoescape=True)
    templates.filters |= {
        "number": _number,
        "brief": lambda value: readable(value).replace("nan", "n/a"),
        "name": name_of,
        "base64": lambda data: b64encode(data).decode(),
    }
    return templates


def _text(value: Any) -> str:
    """Return a plain string, without the mark by which a value passes as HTML."""
    return "".join(iter(str(value)))


def _number(value: float) -> str:
    """Keep at least three significant digits, so that a rare rate is never 0.0000."""
    for least, style in (100, ",.0f"), (10, ".2f"), (0.01, ".4f"):
        if abs(value) >= least:
            return format(value, style)
    return f"{value + 0.0:.3g}".replace("nan", "n/a")
