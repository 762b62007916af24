"""A report, for people."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import typer

from modelet.cli.inspect.report import Report
from modelet.errors import listed
from modelet.logs import printable
from modelet.tensors import format_shape

_SHOWN_LABELS = 8
_NARROWEST_TEXT = 30


def print_report(report: Report) -> None:
    blocks = (
        "\n".join(_version(model, version))
        for model in report["models"]
        for version in model["versions"]
    )
    typer.echo("\n\n".join(blocks))


def _version(model: Report, version: Report) -> Iterator[str]:
    number = version["version"]
    marks = [label for label, labelled in model["labels"].items() if labelled == number]
    if len(model["versions"]) > 1 and number == model["defaultVersion"]:
        marks.insert(0, "default")
    marked = f" ({', '.join(marks)})" if marks else ""
    if "steps" in version:
        yield from _pipeline(model["name"], version)
        return
    yield _title(f"Model {model['name']}, version {number}{marked}")
    if "digest" not in version:
        yield from _grid(("Not loaded", version["message"]))
        return
    threads = f"workers: {version['workers']}, threads each: {version['threadsPerWorker']}"
    yield from _grid(
        ("Format", version["format"]),
        ("Digest", version["digest"]),
        ("Runs on", f"{version['device']}; {threads}"),
        *(() if version["format"] == "Python" else _adapter(version["adapter"])),
        *(("Note", note) for note in (*version["notes"], *version["adapterNotes"])),
    )
    ordered = version["orderedNodes"]
    if version["isTable"]:
        yield from _section("Columns", _columns(ordered["columns"]))
    elif ordered:
        yield from _section("Ordered nodes", _tensors(ordered, numbered=True))
    for signature in version["signatures"]:
        if version["isTable"] and signature.get("columns") == ordered["columns"]:
            signature = {**signature, "inputs": []}
        yield from _section(
            f"Signature {signature['name']}", _tensors(signature, numbered=False), _uses(signature)
        )
    for name, fault in version["faults"].items():
        yield from _section(f"Signature {name}", _grid(("Not callable", fault)))


def _pipeline(name: str, version: Report) -> Iterator[str]:
    def links(entries: Sequence[Report]) -> str:
        return ", ".join(f"{each['name']} from {each['from']}" for each in entries)

    steps = (
        (e["name"], f"{e['model']} version {e['version']}", e["signature"], links(e["inputs"]))
        for e in version["steps"]
    )
    (signature,) = version["signatures"]
    yield _title(f"Pipeline {name}")
    yield from _grid(("Digest", version["digest"]), ("Outputs", links(version["outputs"])))
    yield from _section("Steps", _grid(*steps))
    yield from _section(
        f"Signature {signature['name']}", _tensors(signature, numbered=False), _uses(signature)
    )


def _section(title: str, *parts: Iterator[str]) -> Iterator[str]:
    yield from ("", _title(title))
    for part in parts:
        yield from part


def _adapter(adapter: Report | None) -> Iterator[tuple[str, str]]:
    if not adapter:
        yield "Adapter", "none: callers send tensors"
        return
    if "python" in adapter:
        yield "Adapter", _settings(adapter)
    for side in ("input", "output"):
        if side in adapter:
            yield f"Adapter {side}", _settings(adapter[side])


def _settings(side: Report) -> str:
    ((kind, settings),) = side.items()
    shown = ", ".join(f"{key}: {_value(value)}" for key, value in settings.items())
    return f"{kind} ({shown})" if shown else kind


def _value(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case {"height": height, "width": width}:
            return f"{width}x{height}"
        case [str(), *_]:
            return f"[{listed(value, limit=_SHOWN_LABELS)}]"
        case _:
            return str(value)


def _tensors(nodes: Report, *, numbered: bool) -> Iterator[str]:
    rows = [
        [
            f"{side} {position}" if numbered else side,
            tensor["node" if numbered else "name"],
            tensor["type"],
            "any" if tensor["shape"] is None else format_shape(tensor["shape"]),
            "" if numbered else "; ".join(_remarks(tensor)),
        ]
        for side in ("Input", "Output")
        for position, tensor in enumerate(nodes[f"{side.lower()}s"])
    ]
    return _grid(*rows)


def _columns(columns: Sequence[Report]) -> Iterator[str]:
    if columns[0]["name"] is None and all(each == columns[0] for each in columns):
        return _grid((f"{len(columns)} by position", columns[0]["type"], _allowance(columns[0])))
    return _grid(
        *((str(at), c["name"] or "", c["type"], _allowance(c)) for at, c in enumerate(columns))
    )


def _allowance(column: Report) -> str:
    return "not used" if column["optional"] else "may be missing" * column["takesMissing"]


def _remarks(tensor: Report) -> Iterator[str]:
    if tensor["node"] != tensor["name"]:
        yield f"node {tensor['node']}"
    if tensor.get("optional"):
        yield "optional"
    if list(tensor.get("features", [])) not in ([], [tensor["name"]]):
        yield f"features {', '.join(tensor['features'])}"


def _uses(signature: Report) -> Iterator[str]:
    merging = signature["merging"]
    if not merging["enabled"]:
        merged = f"no. {merging['reason'].rstrip('.')}."
    elif merging["overruled"]:
        merged = f"yes, but only as merging is Always. {merging['overruled'].rstrip('.')}."
    else:
        merged = "yes"
    labels = signature["classLabels"]
    return _grid(
        ("Answers", ", ".join(signature["answers"])),
        *([("Classes", listed(labels, limit=_SHOWN_LABELS))] if labels else []),
        ("Requests merged", merged),
    )


def _title(text: str) -> str:
    return typer.style(printable(text), bold=True)


def _grid(*rows: Sequence[str]) -> Iterator[str]:
    """Only the last column wraps, and only at spaces: a name or digest must be fit to copy."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        start = "".join(f"  {cell:{width}}" for cell, width in zip(first, widths, strict=False))
        room = max(_NARROWEST_TEXT, shutil.get_terminal_size((100, 0)).columns - len(start) - 2)
        lines = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
        yield (f"{start}  " + ("\n  " + " " * len(start)).join(lines)).rstrip()
