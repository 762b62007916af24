"""An InferenceService that is put together a field at a time, and is valid after each."""

from copy import deepcopy
from typing import Any

from modelet.cli.migrate.fields import Field
from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.group import API_VERSION, KIND


class Draft:
    def __init__(self, name: str, spec: dict[str, Any]) -> None:
        """Raises InvalidSpec if not even this much is valid."""
        self.name = name
        self.resource = {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "metadata": {"name": name},
            "spec": spec,
        }
        InferenceService.parse(self.resource)
        self.omissions: list[tuple[str, str]] = []
        """The path of each field that was not carried over, and why."""
        self.choices: list[str] = []
        """What the input left open, or has no exact equal here, and what was made of it."""
        self.tasks: list[str] = []
        """What the user must do before the service works as the old one did."""

    def carry(self, field: Field, to: str, value: Any = None, *, key: str | None = None) -> None:
        """Put the field, or `value` for it, at a dotted path, or under `key` of the map there.

        What the resource would refuse is listed in its place, with the cause.
        """
        if not field:
            return
        path = [*to.split("."), *([] if key is None else [key])]
        try:
            self.resource = self._with(path, field.value if value is None else value)
        except InvalidSpec as error:
            field.omit(f"Modelet refuses it: {error}")
        else:
            field.accept()

    def put(self, to: str, value: Any) -> None:
        """For what follows from several fields. Raises InvalidSpec."""
        self.resource = self._with(to.split("."), value)

    def carry_variable(self, field: Field, variable: dict[str, Any]) -> None:
        """The first of a name stands, and another value for it is listed."""
        spec: Any = self.resource["spec"]
        variables = spec.setdefault("pod", {}).setdefault("env", [])
        if all(each["name"] != variable["name"] for each in variables):
            variables.append(variable)
        if variable in variables:
            field.accept()
        else:
            field.omit(f"spec.pod.env has another value for {variable['name']}. Choose one.")

    def _with(self, path: list[str], value: Any) -> dict[str, Any]:
        resource = deepcopy(self.resource)
        parent: Any = resource
        for step in path[:-1]:
            parent = parent.setdefault(step, {})
        parent[path[-1]] = value
        InferenceService.parse(resource)
        return resource
