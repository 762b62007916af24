"""Gets the answers to a batch of rows, or else finds the row that is at fault."""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from modelet.cli.score.files.base import Columns, Reader
from modelet.cli.score.retries import Patient
from modelet.cli.score.service import Layout, Refused, Request, Service
from modelet.errors import InvalidRequest, ModeletError

RESULT = "result"
"""The name of the answer of an adapter or a Python model."""

# Objects, such as texts, take far longer than a table's rows.
MOST_ROWS, _MOST_OBJECTS = 1024, 32
_BAD_REQUEST, _TOO_MUCH = 400, (413, 504)
# How the routes speak of the row in a request that has only one.
_ONLY_ROW = re.compile(r"^(?:Line 2|(?:rows|instances|items)\[0\])")
_OF_ONLY_ROW = re.compile(r"^(?:Column (.*?) of rows\[0\]|Input ('.*?')(?= must))")


class Scorer:
    layout: Layout

    def __init__(self, service: Service, signature: str) -> None:
        self._service, self._name, self._signature = Patient(service.send), service.name, signature
        self._query = urlencode({"signature_name": signature}) if signature else ""
        self.most_rows = MOST_ROWS

    async def start(self) -> None:
        request = Request("GET", f"/v1/models/{self._name}/columns", self._query)
        try:
            self.layout = Layout.parse(json.loads(await self._service.send(request)))
        except (ValueError, TypeError, KeyError) as error:
            raise ModeletError("What answers at --url is no Modelet service.") from error
        except Refused as error:
            if not str(error).startswith("Malformed request"):
                raise
            raise ModeletError(
                "The service does not tell its columns. It must run a Modelet as new as this one."
            ) from error
        if self.layout.takes == "objects":
            self.most_rows = _MOST_OBJECTS

    async def score(self, reader: Reader, rows: list[Any], lines: Sequence[int]) -> Columns:
        """Raises InvalidRequest for what is the input's fault."""
        answers = await self._answers(reader, rows, lines)
        names = list(self.layout.output_types) or [RESULT]
        if len(names) == 1:
            return {names[0]: answers}
        return {name: [each[name] for each in answers] for name in names}

    async def _answers(self, reader: Reader, rows: list[Any], lines: Sequence[int]) -> list[Any]:
        """A model may refuse rows without saying which. Halving the batch shows that."""
        where, half = f"{reader.unit} {lines[0]}", len(rows) // 2
        try:
            body = await self._service.send(self._request(reader, rows))
        except Refused as error:
            if not half:
                raise InvalidRequest(_located(str(error), where)) from error
            if error.status in _TOO_MUCH:
                self.most_rows = min(self.most_rows, half)
            elif error.status != _BAD_REQUEST:
                raise InvalidRequest(
                    f"{reader.unit}s {lines[0]} to {lines[-1]}: {error}"
                ) from error
        else:
            (answers,) = json.loads(body).values()
            if len(answers) != len(rows):
                raise InvalidRequest(
                    f"{where}: the model gave {len(answers)} answers for {len(rows)} rows. Each "
                    "row must be one of the model's, and get one answer."
                )
            return list(answers)
        first = await self._answers(reader, rows[:half], lines[:half])
        return first + await self._answers(reader, rows[half:], lines[half:])

    def _request(self, reader: Reader, rows: list[Any]) -> Request:
        if self.layout.takes == "objects":
            body = json.dumps({"items": rows}).encode()
            return Request("POST", f"/v1/serving/{self._name}", body=body)
        path = f"/v1/models/{self._name}:predict"
        if csv := reader.as_csv(rows):
            return Request("POST", path, self._query, "text/csv; header=present", csv)
        document = {"signature_name": self._signature, "instances": rows}
        return Request("POST", path, body=json.dumps(document, separators=(",", ":")).encode())


def _located(message: str, where: str) -> str:
    for pattern, words in ((_OF_ONLY_ROW, rf"{where}, column \1\2"), (_ONLY_ROW, where)):
        if pattern.match(message):
            return pattern.sub(words, message, count=1).replace(" at [0].", ".")
    return f"{where}: {message}"
