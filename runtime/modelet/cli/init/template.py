"""A description as a YAML file that explains itself. Each setting in a comment can be taken out."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from modelet.cli.description import Description
from modelet.formats import FORMATS
from modelet.logs import printable
from modelet.serving.version import ModelVersion
from modelet.spec.files import dump_yaml
from modelet.spec.formats import SUPPORT
from modelet.spec.uri import ClaimUri, ConfigMapUri, LocalPath, parse_uri
from modelet.tensors import TensorSpec

_WIDTH = 100


def render(description: Description, *, with_digest: bool) -> str:
    is_local = isinstance(parse_uri(description.model["uri"]), LocalPath)
    head = {key: value for key, value in description.resource.items() if key != "spec"}
    lines = [
        *_prose(_usage(description.model["uri"])),
        *_prose("For all fields, see `kubectl explain msvc.spec` or `modelet schema`."),
        *_yaml(head),
        "spec:",
        "  model:",
        *_indented(_model(description, with_digest=with_digest and not is_local), 4),
        *_indented(_runtime(description), 2),
        *_indented(_placement(description), 2),
    ]
    return "".join(f"{line}\n" for line in lines)


def _usage(uri: str) -> str:
    source = parse_uri(uri)
    if isinstance(source, LocalPath):
        return "Run it with `modelet serve FILE`. `modelet deploy FILE` uploads it to a cluster."
    if isinstance(source, ClaimUri | ConfigMapUri):
        return "Run it with `kubectl apply -f FILE`, or `modelet serve FILE --model-uri PATH`."
    return "Run it with `modelet serve FILE`, or on a cluster with `kubectl apply -f FILE`."


def _model(description: Description, *, with_digest: bool) -> Iterator[str]:
    fields = dict(description.model)
    adapter = fields.pop("adapter", None)
    remarks = {"name": "The model's name in URLs."}
    if "format" in fields:
        remarks["format"] = f"This picks the {SUPPORT[fields['format']].image} image."
    for key, value in fields.items():
        yield from _prose(remarks.get(key, ""))
        yield from _yaml({key: value})
    model = description.catalog.first_version if description.catalog else None
    if description.digest and with_digest:
        yield from _option("Refuse any other bytes.", {"digest": description.digest})
    if model and _has_plain_positions(model):
        signature = model.positional
        yield from _prose(
            "Tensors go by these positions. Inner nodes of the graph may be named too."
        )
        yield from _nodes("orderedInputNodes", (entry.spec for entry in signature.inputs))
        yield from _nodes("orderedOutputNodes", signature.outputs.values())
    for note in description.notes:
        yield from _prose(f"Check: {note}")
    if adapter:
        yield from _prose("What callers send to /v1/serving, and what they get.")
        yield from _yaml({"adapter": adapter})
    yield from _option(
        "Bounds on a batch, in rows, and on a request's time.",
        {"inference": {"maxBatchSize": 64, "timeoutSeconds": 30}},
    )


def _has_plain_positions(model: ModelVersion) -> bool:
    """Naming the nodes must not replace a stored signature, bind later versions, or give an
    adapter an order that nobody has checked."""
    source = model.source
    is_plain = not (FORMATS[model.files.format].has_signatures or source.versioned or source.triton)
    is_plain = is_plain and not FORMATS[model.files.format].is_table
    return is_plain and not (model.adapter or model.takes_items) and bool(model.positional.inputs)


def _runtime(description: Description) -> Iterator[str]:
    if runtime := description.resource["spec"].get("runtime"):
        yield from _prose("Wheels that each pod installs for the model's process.")
        yield from _yaml({"runtime": runtime})


def _placement(description: Description) -> Iterator[str]:
    if description.model["uri"].startswith(("s3://", "gs://", "az://", "oci://")):
        secret = {"storage": {"secretName": f"{description.name}-store"}}
        yield from _option("The Secret that pods log in to the store with.", secret)
    amounts = {"cpu": 2, "memory": "2Gi"}
    yield from _option(
        "The cpu limit sets how many threads run the model.",
        {"resources": {"requests": amounts, "limits": amounts}},
    )
    loaded = description.catalog.versions() if description.catalog else ()
    if all(SUPPORT[each.files.format].can_use_gpu for each in loaded):
        yield from _option("Run on a GPU.", {"gpu": {"count": 1, "products": ["L4", "A100"]}})


def _nodes(key: str, specs: Iterable[TensorSpec]) -> Iterator[str]:
    yield f"{key}:"
    for spec in specs:
        *start, end = _yaml([spec.name])
        yield from (*start, f"{end}  # {spec}")


def _option(remark: str, fields: dict[str, Any]) -> Iterator[str]:
    yield from _prose(remark)
    yield from (f"# {line}" for line in _yaml(fields))


def _prose(text: str) -> list[str]:
    lines = textwrap.wrap(printable(" ".join(text.split())), _WIDTH - 6, break_long_words=False)
    return [f"# {line}" for line in lines]


def _yaml(value: object) -> list[str]:
    return dump_yaml([value]).removesuffix("\n").split("\n")


def _indented(lines: Iterable[str], spaces: int) -> Iterator[str]:
    return (" " * spaces + line for line in lines)
