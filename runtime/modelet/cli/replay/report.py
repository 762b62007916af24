"""What `modelet replay` prints. Callers wrote much of it, so each line is made printable."""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from modelet.gate.replay.run import Outcome, Tally
from modelet.logs import printable
from modelet.protocols.captures import CapturedRequest
from modelet.protos import message, pool
from modelet.spec.replay import agreement_in_words
from modelet.transport.grpc.call import GRPC

Reason = Literal["failed", "canary", "otherModel", "otherVersion"]
"""Why a record is left out."""

_REASONS: dict[Reason, str] = {
    "failed": "that had failed",
    "canary": "that a canary answered",
    "otherModel": "of a model that the target lacks",
    "otherVersion": "that name a version or label which the target lacks",
}
_SHOWN_CHANGES = 20
_WIDEST_CELL = 160
_LONGEST_BODY = 4000


def print_summary(
    tally: Tally, left_out: Counter[Reason], min_agreement: float, *, as_json: bool
) -> None:
    changes = tally.changed_labels.most_common()
    if as_json:
        document = {
            "requests": tally.requests,
            "agreed": tally.agreed,
            "failed": tally.failed,
            "agreement": tally.agreed / tally.requests,
            "minAgreement": min_agreement,
            "passed": tally.reaches(min_agreement),
            "changedLabels": [{"was": a, "now": b, "rows": rows} for (a, b), rows in changes],
            "largestDifferences": [
                {"requestId": request_id, "size": _finite(size), "difference": words}
                for size, request_id, words in tally.differences
            ],
            "failures": [{"requestId": each, "error": error} for each, error in tally.failures],
            "leftOut": {reason: left_out[reason] for reason in _REASONS},
        }
        print(json.dumps(document, indent=2))
        return
    verdict = "" if tally.reaches(min_agreement) else f" That is below {100 * min_agreement:g}%."
    lines = [f"The answers agree on {agreement_in_words(tally.agreed, tally.requests)}.{verdict}"]
    lines += [left_out_in_words(left_out)] if left_out else []
    lines += _table(
        _title("Labels that changed", _SHOWN_CHANGES, len(changes)),
        ("Was", "Now", "Rows"),
        [(*labels, str(rows)) for labels, rows in changes[:_SHOWN_CHANGES]],
    )
    differing = tally.requests - tally.agreed - tally.failed
    lines += _table(
        _title("Largest differences", len(tally.differences), differing),
        ("Request", "Size", "First difference"),
        [(request_id, f"{size:.3g}", words) for size, request_id, words in tally.differences],
    )
    title = _title("Requests that now fail", len(tally.failures), tally.failed)
    _print([*lines, *_table(title, ("Request", "Error"), tally.failures)])


def left_out_in_words(left_out: Counter[Reason]) -> str:
    parts = (
        f"{left_out[reason]} {words}" for reason, words in _REASONS.items() if left_out[reason]
    )
    return f"Left out: {', '.join(parts)}."


def print_one(record: CapturedRequest, outcome: Outcome | None, *, as_json: bool) -> None:
    """With no outcome, the target lacks its model or version."""
    found, reply = (outcome.comparison, outcome.reply) if outcome else (None, None)
    error = outcome.error if outcome else "The target lacks its model, version or label."
    document = {
        "requestId": record.request_id,
        "timestamp": record.timestamp.isoformat(),
        "route": f"{record.method} {record.path}" + f"?{record.query}" * bool(record.query),
        "model": record.model,
        "version": record.version,
        "digest": record.digest,
        "revision": record.revision or None,
        "canary": record.canary,
        "request": _readable(record, bytes(record.request), "input_type"),
        "recorded": _readable(record, bytes(record.response), "output_type") if record.ok else None,
        "recordedError": record.error or None,
        "replayed": None if reply is None else _readable(record, reply, "output_type"),
        "replayedError": error or None,
        "agrees": bool(outcome and outcome.agrees),
        "difference": found.difference if found else None,
    }
    if as_json:
        print(json.dumps(document, indent=2))
        return
    revision = f", {'canary ' * record.canary}revision {record.revision}" * bool(record.revision)
    verdict = "The answers agree." if document["agrees"] else "The answers differ"
    if not document["agrees"]:
        verdict = f"{verdict}: {found.difference}" if found else "It now fails."
    lines = [
        f"Request {record.request_id}, at {record.timestamp:%Y-%m-%d %H:%M:%S} UTC",
        f"{document['route']}",
        f"Answered by {record.model!r} version {record.version}{revision} ({record.digest})",
    ]
    for title, body in (
        ("Request", document["request"]),
        ("Recorded answer", document["recorded"] if record.ok else f"Error: {record.error}"),
        ("New answer", f"Error: {error}" if reply is None else document["replayed"]),
    ):
        text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
        rest = f"... ({len(text)} characters; --json has all)" * (len(text) > _LONGEST_BODY)
        lines += ["", title, *(f"  {e}" for e in (text[:_LONGEST_BODY] + rest).splitlines())]
    _print([*lines, "", verdict])


def _readable(record: CapturedRequest, body: bytes, side: str) -> Any:
    """Text as it is, a gRPC message as an object, and any other bytes as `{"b64": ...}`."""
    with suppress(KeyError, DecodeError, ValueError):
        if record.method != GRPC:
            return body.decode()
        method = pool().FindMethodByName(record.path[1:].replace("/", "."))
        return MessageToDict(message(getattr(method, side).full_name).FromString(body))
    return {"b64": base64.b64encode(body).decode()}


def _title(title: str, shown: int, count: int) -> str:
    return f"{title} ({shown} of {count})" if shown < count else title


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    cells = [[_cell(each) for each in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield from ("", title)
    yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(text: str) -> str:
    return printable(text[:_WIDEST_CELL]) + "..." * (len(text) > _WIDEST_CELL)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _print(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))
