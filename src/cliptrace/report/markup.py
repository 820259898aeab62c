"""HTML and SVG as trees, so that whatever is given as text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, tostring

from cliptrace.files.formats import printable

type Content = "Element | str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """tag("p.note.wide", "Hello", data_n=3) is <p class="note wide" data-n="3">Hello</p>."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), printable(str(value)))
    _append(element, content)
    return element


def table(headers: Sequence[str], rows: Iterable[Iterable[Content]]) -> Element:
    head = tag("thead", tag("tr", (tag("th", header) for header in headers))) if headers else None
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body)


def facts(named: Mapping[str, Content]) -> Element:
    """Those that are not empty."""
    return tag(
        "dl", ((tag("dt", key), tag("dd", text)) for key, text in named.items() if text != "")
    )


def html(element: Element) -> str:
    return tostring(element, "unicode", method="html")


def document(title: str, head: Content, *body: Content) -> str:
    viewport = tag("meta", name="viewport", content="width=device-width, initial-scale=1")
    head = tag("head", tag("meta", charset="utf-8"), viewport, tag("title", title), head)
    return f"<!doctype html>\n{html(tag('html', head, tag('body', body), lang='en'))}\n"


def _append(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif not isinstance(content, str):
        for part in content or ():
            _append(element, part)
    elif len(element):
        element[-1].tail = (element[-1].tail or "") + printable(content)
    else:
        element.text = (element.text or "") + printable(content)
