"""From the bytes of a file to resources, with an account of what they leave out."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelet.cli.migrate import kserve, tensorflow
from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.kserve_canary import with_earlier
from modelet.errors import InvalidSpec, listed
from modelet.logs import printable
from modelet.spec.files import dump_yaml, parse_objects


@dataclass
class Outcome:
    drafts: list[Draft] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """One for each service of which no resource can be made."""
    others: list[str] = field(default_factory=list)
    """The objects beside the services, as KIND/NAME."""

    def as_yaml(self) -> str:
        documents = (_comment(_account(each)) + dump_yaml([each.resource]) for each in self.drafts)
        return "---\n".join(documents) + _comment(self._on_others())

    def as_report(self) -> str:
        lines = [line for draft in self.drafts for line in _account(draft)]
        return "".join(f"{line}\n" for line in (*lines, *self._on_others()))

    def _on_others(self) -> Iterator[str]:
        if self.others:
            yield from _wrap(f"Not printed, and to be kept as they are: {listed(self.others)}.")


def translate(
    content: bytes, file: Path, name: str | None, stable_uri: str | None = None
) -> Outcome:
    origin = "The input" if str(file) == "-" else str(file)
    if tensorflow.is_model_config(content, file):
        if stable_uri is not None:
            raise InvalidSpec("--stable-uri is for KServe's canary, and a model config has none.")
        return Outcome([tensorflow.translate(content, origin, name=name, stem=file.stem)])
    if name is not None:
        raise InvalidSpec("--name is for a model config. KServe's services keep their names.")
    objects = parse_objects(content, origin)
    if not any(map(kserve.is_service, objects)):
        raise InvalidSpec(
            f"{origin} holds neither an InferenceService of serving.kserve.io nor TensorFlow "
            "Serving's model_config_list."
        )
    outcome = Outcome(others=[_title(each) for each in objects if not kserve.is_service(each)])
    services = list(filter(kserve.is_service, objects))
    for each, earlier in with_earlier(services, stable_uri):
        try:
            outcome.drafts.append(kserve.translate(each, beside=objects, earlier=earlier))
        except InvalidSpec as error:
            outcome.failures.append(f"{_title(each)} cannot be imported: {error}")
    return outcome


def _title(found: dict[str, Any]) -> str:
    metadata = found.get("metadata")
    return f"{found.get('kind')}/{metadata.get('name') if isinstance(metadata, dict) else None}"


def _account(draft: Draft) -> Iterator[str]:
    paths = defaultdict(list)
    for path, reason in draft.omissions:
        paths[reason].append(path)
    if paths:
        yield f"Not carried over to {draft.name}:"
    for reason, sharing in paths.items():
        yield from _wrap(f"{', '.join(sharing)}: {reason}", bullet="- ")
    for heading, entries in (("Chosen for", draft.choices), ("Before you apply", draft.tasks)):
        if entries:
            yield f"{heading} {draft.name}:"
        for entry in dict.fromkeys(entries):
            yield from _wrap(entry, bullet="- ")


def _wrap(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        printable(" ".join(text.split())),
        width=98,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _comment(lines: Iterator[str]) -> str:
    return "".join(f"# {line}\n" for line in lines)
