"""Sends a version its checks, through the same code that callers' requests take."""

import asyncio
import json
import math
from collections.abc import Sequence
from typing import Any

from modelet.adapters.folder import ModelFolder
from modelet.errors import (
    CheckFailed,
    InvalidSignature,
    InvalidSpec,
    RequestError,
    listed,
    repeated,
)
from modelet.gate.compare import first_difference
from modelet.protocols.deeplearning4j import SERVING_PATH
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protocols.table import RouteTable
from modelet.serving.catalog import Catalog, Entry
from modelet.serving.model import ServedModel
from modelet.serving.version import ModelVersion
from modelet.spec.base import Schema
from modelet.spec.checks import Check, Tolerance, read_json
from modelet.spec.files import parse_documents
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.http.call import JSON, HttpCall

_SHOWN_FAILURES = 3
_KEPT_CHECKS, _KEPT_CHARACTERS = 6, 2**14


class _File(Schema):
    checks: list[Check]


def checks_of(model: ServedModel) -> list[Check]:
    spec = model.source.spec
    checks = [*spec.checks, *(_read(model, spec.checks_file) if spec.checks_file else ())]
    if twice := repeated(each.name for each in checks):
        raise InvalidSpec(f"There are two checks named {listed(twice)}. Rename one.")
    return checks


def run_checks(model: ServedModel, settings: TensorflowServing) -> None:
    """Blocks, and needs a thread with no event loop. Raises CheckFailed."""
    if not (checks := checks_of(model)):
        return
    failures = asyncio.run(_run(model.for_self_test(), checks, settings))
    if failures:
        others = len(failures) - _SHOWN_FAILURES
        raise CheckFailed(
            " ".join(failures[:_SHOWN_FAILURES])
            + f" {others} more failed." * (others > 0)
            + " If the new answers are right, update the checks."
        )
    from_file = checks[len(model.source.spec.checks) :][:_KEPT_CHECKS]
    model.kept_checks[:] = [each for each in from_file if len(repr(each)) <= _KEPT_CHARACTERS]


def _read(model: ServedModel, name: str) -> list[Check]:
    assert isinstance(model, ModelVersion)  # A pipeline has no folder, and so no checksFile.
    try:
        folder = ModelFolder(model.files)
        # As YAML, JSON's NaN would be a string.
        documents = (
            [read_json(folder.text(name))]
            if name.lower().endswith(".json")
            else parse_documents(folder.text(name).encode(), name)
        )
        lists = [each for each in documents if each is not None]
        if not any(lists) or not all(isinstance(each, list) for each in lists):
            raise InvalidSpec(f"{name} must hold a list of checks.")
        return _File.parse({"checks": [check for each in lists for check in each]}).checks
    except ValueError as error:
        raise InvalidSpec(f"spec.model.checksFile: {name!r} is not valid JSON: {error}.") from error
    except (InvalidSignature, InvalidSpec) as error:
        raise InvalidSpec(f"spec.model.checksFile: {error}") from error


async def _run(
    model: ServedModel, checks: Sequence[Check], settings: TensorflowServing
) -> list[str]:
    catalog = Catalog(Entry(model.name, {model.version: model}, model.version))
    table, failures = route_table(ProtocolSettings(settings)), []
    kind = "model" if isinstance(model, ModelVersion) else "pipeline"
    for check in checks:
        try:
            fault = _judge(check, await _send(check, catalog, table))
        except RequestError as error:
            fault = f"its request was not answered. {error}"
        if fault:
            failures.append(f"Check {check.name!r} of {kind} {model.name!r} failed: {fault}")
    return failures


async def _send(check: Check, catalog: Catalog, table: RouteTable) -> Any:
    body = {**check.body, "signature_name": check.signature} if check.signature else check.body
    path = SERVING_PATH
    if check.route != "Serving":
        path = f"/v1/models/{catalog.first.name}:{check.route.lower()}"
    call = HttpCall("POST", path, b"", {}, json.dumps(body).encode())
    reply = await table.answer(catalog, call)
    return json.loads(reply) if call.reply_type == JSON else reply


def _judge(check: Check, reply: Any) -> str | None:
    expect = check.expect
    if expect.top_labels is None:
        return first_difference(expect.body, reply, expect.tolerance or Tolerance(), "response")
    labels = top_labels(reply)
    if labels is None:
        return "expected topLabels, but the answer holds no classes with finite scores."
    return first_difference(expect.top_labels, labels, Tolerance(), "topLabels")


def top_labels(reply: Any) -> list[str] | None:
    """From `:classify` or an adapter. None if it is neither, or has a score that is not finite."""
    try:
        rows = [
            [(each["label"], each["score"]) for each in row["classes"]]
            if isinstance(row, dict)
            else [(label, score) for label, score in row]
            for row in reply.get("results", [reply])
        ]
        if all(math.isfinite(score) for row in rows for _, score in row):
            return [max(row, key=lambda pair: pair[1])[0] for row in rows]
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return None
