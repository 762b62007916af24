"""The log of a server or of the operator: JSON for a collector, or text for a person."""

import json
import logging
import os
from datetime import UTC, datetime
from typing import Literal

from modelet.errors import InvalidSpec, listed
from modelet.timeline import current_timeline, new_request_id

_LEVELS = ("debug", "info", "warning", "error")
_MAX_ID_LENGTH = 128

# The one that this process writes, which its worker processes then use too.
log_format = "plain"


class WarnOnce:
    """A warning about something that is tried again and again. It is logged when it changes."""

    def __init__(self) -> None:
        self._last = ""

    def warn(self, message: str) -> None:
        if message != self._last:
            logging.getLogger("modelet").warning("%s", message)
        self._last = message

    def clear(self) -> None:
        self._last = ""


def start_log(package: str, *, default: Literal["json", "text"]) -> None:
    """Other libraries are heard only from warnings up, as theirs may hold credentials."""
    global log_format
    log_format = choice("MODELET_LOG_FORMAT", ("json", "text"), default)
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger(package).setLevel(choice("MODELET_LOG_LEVEL", _LEVELS, "info").upper())


def start_plain_log() -> None:
    """For a command that is no server, whose log is part of what it says."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("modelet").setLevel(logging.INFO)


def printable(text: str) -> str:
    """Names come from models and clusters, and must not steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def choice(variable: str, known: tuple[str, ...], default: str) -> str:
    value = os.environ.get(variable, "").lower() or default
    if value not in known:
        raise InvalidSpec(f"{variable} is {value!r}. Set it to one of {listed(known)}.")
    return value


def _fields(record: logging.LogRecord) -> dict[str, object]:
    """What a caller of the logger gave as `extra={"fields": ...}`, and the request's id."""
    fields: dict[str, object] = dict(getattr(record, "fields", {}))
    if request := current_timeline.get():
        request.request_id = request.request_id or new_request_id()
        fields["request_id"] = request.request_id[:_MAX_ID_LENGTH]
    return fields


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Further lines are indented, so that no name can pass for an entry of its own."""
        fields = "".join(f" {name}={value!r}" for name, value in _fields(record).items())
        text = f"{self.formatTime(record)} {record.levelname} {record.getMessage()}{fields}"
        if record.exc_info:
            text += f"\n{self.formatException(record.exc_info)}"
        return printable_lines(text).replace("\n", "\n  ")


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))
