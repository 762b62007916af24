"""Timed calls to an iris service at its cluster address. Each answer is checked."""

import json
import time
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.errors import VoidRun
from tests.e2e.harness.caller import Reply
from tests.e2e.harness.caller_in_pod import PATIENT_SECONDS, connect
from tests.e2e.harness.iris import EXAMPLE, calls
from tests.e2e.harness.namespace import Namespace

PROTOCOLS = ("HTTP", "gRPC")
MODEL = {"name": "iris", "uri": "configmap://models/iris.onnx"}


class Answer(NamedTuple):
    seconds: float
    reply: Reply


def upload_model(namespace: Namespace) -> None:
    namespace.upload("models", {"iris.onnx": EXAMPLE.onnx})


def address_of(namespace: Namespace, service: str) -> str:
    return str(namespace.get(f"service/{service}")["spec"]["clusterIP"])


def call(address: str, protocol: str, count: int = 1) -> list[Answer]:
    """One after another on a new connection, whose making is part of the first."""
    url, body = calls()[PROTOCOLS.index(protocol)]
    target, text = urlsplit(url.replace("//iris", f"//{address}")), json.dumps(body)
    answers = []
    with closing(connect(target, PATIENT_SECONDS)) as connection:
        for _ in range(count):
            began = time.perf_counter()
            reply = connection.exchange(text)
            answers.append(Answer(time.perf_counter() - began, Reply(*reply)))
    for reply in {each.reply for each in answers}:
        try:
            EXAMPLE.assert_gave(reply)
        except AssertionError as error:
            raise VoidRun(f"A wrong answer over {protocol}: {error}") from error
    return answers
