"""An OpenAPI description as a plain page. FastAPI's own pages load their scripts from a CDN."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

from cliptrace.report.markup import Content, document, table, tag


def render(api: Mapping[str, Any]) -> str:
    title = f"{api['info']['title']} API"
    links = tag("a", "OpenAPI description", href="openapi.json"), " \u00b7 "
    main = tag(
        "main.report",
        tag(
            "section",
            (tag("h1", title), _prose(api["info"]["description"])),
            tag("p", links, tag("a", "Review page", href=".")),
        ),
        (
            tag("section.card", _operation(f"{method.upper()} {path}", operation))
            for path, operations in api["paths"].items()
            for method, operation in operations.items()
        ),
        (_schema(name, schema) for name, schema in api["components"]["schemas"].items()),
    )
    head = tag("link", rel="stylesheet", href="style.css"), tag("link", rel="icon", href="icon.svg")
    return document(title, head, main)


def _operation(heading: str, operation: Mapping[str, Any]) -> Iterator[Content]:
    yield tag("h2", heading), _prose(operation["description"])
    rows = [
        [tag("code", each["name"]), _type(each["schema"]), _remarks(each["schema"])]
        for each in operation.get("parameters", ())
    ]
    if body := operation.get("requestBody"):
        rows.append(["body", _content(body), ""])
    if rows:
        yield table(("Parameter", "Type", ""), rows)
    answers = sorted(operation["responses"].items())
    yield table(
        ("Status", "Body", ""), ([s, _content(a), _prose(a["description"])] for s, a in answers)
    )


def _schema(name: str, schema: Mapping[str, Any]) -> Element:
    fields = schema["properties"].items()
    rows = ([tag("code", key), _type(field), _remarks(field)] for key, field in fields)
    about = _prose(schema.get("description", ""))
    return tag("section", tag("h2", name), about, table(("Field", "Type", ""), rows), id=name)


def _content(message: Mapping[str, Any]) -> Content:
    return [
        (kind, " ", _type(body["schema"]) if body.get("schema") else None, " ")
        for kind, body in message.get("content", {}).items()
    ]


def _type(schema: Mapping[str, Any]) -> Content:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return tag("a", name, href=f"#{name}")
    if choices := schema.get("anyOf"):
        return [(" | " * bool(place), _type(choice)) for place, choice in enumerate(choices)]
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "items" in schema:
        return "array of ", _type(schema["items"])
    return str(schema.get("format") or schema.get("type", "any"))


def _remarks(schema: Mapping[str, Any]) -> Content:
    default = f" Default: `{json.dumps(schema['default'])}`." if "default" in schema else ""
    return _prose(schema.get("description", "") + default)


def _prose(text: str) -> Element:
    """A paragraph, with what stands between backquotes as code."""
    pieces = " ".join(text.split()).split("`")
    return tag("p", (tag("code", piece) if i % 2 else piece for i, piece in enumerate(pieces)))
