"""Files as people save them mean what a clean one does, or get a message that names the cause."""

import json
import os
from pathlib import Path

import pytest
import yaml

from modelet.errors import InvalidSpec
from modelet.spec import read_services
from tests.support.cli import modelet
from tests.support.commands import run
from tests.support.paths import ROOT
from tests.support.server import MODELET

FILES = Path(__file__).with_name("files")
SERVICE = (ROOT / "examples/iris/service.yaml").read_text()
KSERVE = (FILES / "kserve.yaml").read_text()
CONFIG = (FILES / "models.config").read_text()
BOM, NBSP = "\N{ZERO WIDTH NO-BREAK SPACE}", "\N{NO-BREAK SPACE}"

ANY_TEXT = {
    "byte-order mark": lambda text: BOM + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n  \n"),
    "no last line break": str.rstrip,
    "tabs after colons": lambda text: text.replace(": ", ":\t"),
    "tabs at line ends": lambda text: text.replace("\n", "\t\n"),
}
ANY_YAML = {
    **ANY_TEXT,
    "empty documents": lambda text: f"---\n# Source: chart\n---\n{text}---\n...\n",
    "joined with byte-order marks": lambda text: f"{BOM}# One\n---\n{BOM}{text}",
    "UTF-16, as PowerShell redirects": lambda text: text.encode("utf-16"),
    "JSON with tabs": lambda text: json.dumps(
        {"kind": "List", "items": list(yaml.safe_load_all(text))}, indent="\t"
    ),
}


def saved(content, name="file.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def imported(content, name="file.yaml"):
    return modelet("import", saved(content, name)).stdout


@pytest.mark.parametrize("form", ANY_YAML)
def test_a_service_and_a_kserve_file_mean_the_same(form):
    assert read_services(saved(ANY_YAML[form](SERVICE))) == read_services(saved(SERVICE))
    assert imported(ANY_YAML[form](KSERVE)) == imported(KSERVE)


@pytest.mark.parametrize("form", ANY_TEXT)
def test_a_model_config_means_the_same(form):
    assert imported(ANY_TEXT[form](CONFIG), "models") == imported(CONFIG, "models")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"# Café\n{SERVICE}".encode("cp1252"), "Save the file as UTF-8"),
        (SERVICE.encode("utf-16-le"), "Save the file as UTF-8"),
        (SERVICE.replace("  ", "\t"), "line 4 is indented with a tab"),
        (SERVICE.replace("  name:", f"{NBSP * 2}name:"), "line 4.*no-break space"),
        (SERVICE.replace("apiVersion: ", f"apiVersion:{NBSP}"), "line 1 has a no-break space"),
        (f"```yaml\n{SERVICE}```\n", "line 1 is a Markdown fence"),
        ('{\n  // Ours\n  "kind": "InferenceService"\n}', "line 2 is a // comment"),
        (SERVICE + SERVICE, f"line {len(SERVICE.splitlines()) + 1}: 'apiVersion' is set twice"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_cannot_be_read_gets_its_cause(content, words):
    with pytest.raises(InvalidSpec, match=words):
        read_services(saved(content))
    with pytest.raises(InvalidSpec, match=words):
        imported(content)


def test_a_model_config_in_another_encoding_must_be_saved_as_utf_8():
    with pytest.raises(InvalidSpec, match="Save the file as UTF-8"):
        imported(CONFIG.encode("utf-16"), "models.config")


def test_kserves_file_is_sent_to_the_importer():
    with pytest.raises(InvalidSpec, match=r"modelet import file\.yaml"):
        modelet("inspect", saved(KSERVE))


def test_what_is_printed_is_utf_8_in_any_locale():
    file = saved(KSERVE.replace("relevance", "pertinência"))

    result = run(MODELET, "import", file, env=os.environ | {"PYTHONIOENCODING": "ascii"})

    assert "team: pertinência" in result.stdout
