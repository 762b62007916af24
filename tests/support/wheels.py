"""Tiny wheels, and a package index on loopback that serves them."""

import io
import os
import zipfile

import pytest

from tests.support.stores.site import Reply, file_reply


def wheel(name, version, *, requires=(), files=None):
    """Its file's name and content. By default it has one module, which holds its VERSION."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    members = {
        **(files or {f"{module}.py": f"VERSION = {version!r}"}),
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {e}" for e in requires)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in members.items():
            archive.writestr(path, text)
    return f"{module}-{version}-py3-none-any.whl", content.getvalue()


class Index:
    def __init__(self):
        self.files = {}
        self.site = None

    def add(self, *arguments, **options):
        name, content = wheel(*arguments, **options)
        self.files[name] = content
        return name

    def respond(self, request):
        *_, kind, name = request.path.rstrip("/").split("/")
        if kind == "files":
            return file_reply(request, self.files.get(name), ranges=False)
        own = [each for each in self.files if each.startswith(f"{name.replace('-', '_')}-")]
        page = "".join(f'<a href="/files/{each}">{each}</a>' for each in own).encode()
        return Reply(200, page, {"Content-Type": "text/html"}) if own else Reply(404)


@pytest.fixture
def index(start_site, monkeypatch):
    """The only one that uv can find."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    made = Index()
    made.site = start_site(made.respond)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{made.site.url}/simple")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return made
