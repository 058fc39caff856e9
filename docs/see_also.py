"""Turn the entries under See Also into links when the API reference is built."""

import re
from typing import Any

import griffe

SECTION = re.compile(r"(?<=See Also\n--------\n)(.+\n?)+")
ENTRY = re.compile(r"^([\w.]+)(?: (:))?", re.MULTILINE)


class SeeAlso(griffe.Extension):
    """Finds each entry by its last name, among the package's public objects."""

    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        """Rewrite the docstrings, once all of them are loaded."""
        public = {}
        for module in [pkg, *pkg.modules.values()]:
            for name in [] if module.name.startswith("_") else module.exports or []:
                public.setdefault(str(name), module.members[str(name)])

        def link(entry: re.Match[str]) -> str:
            name = entry[1].split(".")[-1]
            if entry[1].startswith("sklearn") or name not in public:
                return f"- `{entry[1]}`{entry[2] or ''}"
            return f"- [`{name}`][{public[name].path}]{entry[2] or ''}"

        for member in public.values():
            member.docstring.value = SECTION.sub(
                lambda section: ENTRY.sub(link, section[0]), member.docstring.value
            )
