"""A verdict as CI systems take it: JUnit XML, and Markdown for a pull request."""

import re

from pvc.check.findings import Verdict
from pvc.common.templating import render


def _printable(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(c if c.isprintable() or c == "\n" else "\N{REPLACEMENT CHARACTER}" for c in text)


def _markdown_text(text: str) -> str:
    """Character references are never markup, in a table or outside it. A forge finds mentions
    and links after it has decoded them, so a word joiner breaks those up."""
    escaped = re.sub(r"[\\`*_\[\]<>&|~!#$\n]", lambda match: f"&#{ord(match[0])};", text)
    return _printable(escaped).replace("@", "@&#8288;").replace("://", ":&#8288;//")


def junit(verdict: Verdict) -> str:
    return _printable(render("report/junit.xml.j2", verdict=verdict))


def markdown(verdict: Verdict) -> str:
    return render("report/check.md.j2", verdict=verdict, text=_markdown_text)


def refusal_as_junit(build: str, message: str) -> str:
    """So that a CI page shows why nothing was checked, and not an earlier run's passes."""
    return _printable(render("report/refused.xml.j2", build=build, message=message))


def refusal_as_markdown(build: str, message: str) -> str:
    return f"### {_markdown_text(build)}: not checked\n\n{_markdown_text(message)}\n"
