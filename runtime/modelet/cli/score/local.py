"""A model that is loaded here, behind the routes of a server that listens nowhere."""

from modelet.cli.models import load
from modelet.cli.score.scorer import MOST_ROWS
from modelet.cli.score.service import Refused, Request, only_model
from modelet.cli.target import Target
from modelet.errors import RequestError
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.serving.version import ModelVersion
from modelet.transport.http.call import HttpCall


class LocalService:
    def __init__(self, target: Target, name: str | None) -> None:
        self._catalog = load(target)
        for model in self._catalog.versions():
            _widen_batches(model)
        self._table = route_table(ProtocolSettings(target.tensorflow))
        self.name = name or only_model(self._catalog.entries)
        self.answered_by: set[str] = set()

    async def send(self, request: Request) -> bytes:
        method, path, query, content_type, body, _ = request
        call = HttpCall(
            method, path, query.encode(), {b"content-type": content_type.encode()}, body
        )
        try:
            return await self._table.answer(self._catalog, call)
        except RequestError as error:
            status = self._table.find(method, path).status_codes.get(type(error), 500)
            raise Refused(status, str(error)) from None

    async def close(self) -> None:
        for model in self._catalog.versions():
            model.close()


def _widen_batches(model: ModelVersion) -> None:
    """A table library takes milliseconds for any call, and here no other caller waits for it."""
    settings, table = model.scheduler.settings, model.ordered and model.ordered.table
    if table and table.hides_inputs and "max_batch_size" not in settings.model_fields_set:
        model.scheduler.settings = settings.model_copy(update={"max_batch_size": MOST_ROWS})
