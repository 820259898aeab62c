"""The frame that every report stands in: one page with no script, which loads nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from typing import IO
from xml.etree.ElementTree import Element

from cliptrace.report.markup import Content, document, table, tag

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True, slots=True)
class Section:
    """A heading, a note and a table."""

    title: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[Content]] = ()
    note: str = ""

    def element(self, *more: Content) -> Element:
        note = tag("p.muted", self.note) if self.note else None
        rows = table(self.headers, self.rows) if self.rows else None
        return tag("section", tag("h2", self.title), note, rows, more)


def write_sheet(file: IO[str], title: str, headline: str, *body: Content) -> None:
    style = tag("style")
    style.text = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = tag("meta", http_equiv="Content-Security-Policy", content=POLICY), style
    made = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC \u00b7 cliptrace {version('cliptrace')}"
    header = tag("header", tag("h1", title), tag("p.muted", f"{headline} \u00b7 {made}"))
    file.write(document(title, head, tag("main.report", header, body)))
