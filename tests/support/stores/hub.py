"""A stand-in that answers as the API of Hugging Face does."""

import hashlib
import json
import re

import pytest

from tests.support.stores.site import Reply, file_reply


class Hub:
    def __init__(self, name="owner/model"):
        self.name = name
        self.about = {}
        self.other = None
        self.commits = {}
        self.token = None

    def push(self, *names, branch="main", **files):
        files = {name: name.encode() for name in names} | files
        self.commits[branch] = hashlib.sha1(repr(files).encode()).hexdigest(), files

    def __call__(self, request):
        sent = request.headers["Authorization"]
        if sent not in (None, f"Bearer {self.token}") or (self.token and not sent):
            return Reply(401, f"Invalid credentials: {sent}".encode())
        found = re.fullmatch(rf"(/api/models)?/{self.name}/(\w+)/(.*)", request.path)
        if not found and self.other:
            return self.other(request)
        if not found:
            return Reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if found[2] == "revision":
            if found[3] not in self.commits:
                return Reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
            return Reply(200, json.dumps({"sha": self.commits[found[3]][0], **self.about}).encode())
        commit, _, name = found[3].partition("/")
        files = dict(self.commits.values())[commit]
        if found[2] == "resolve":
            return file_reply(request, files.get(name))
        first, *rest = (self._entry(*each) for each in files.items())
        if "cursor" in request.target:
            return Reply(200, json.dumps([*rest, {"type": "directory", "path": "onnx"}]).encode())
        link = f'<http://{request.headers["Host"]}{request.target}&cursor=1>; rel="next"'
        return Reply(200, json.dumps([first]).encode(), {"Link": link})

    def _entry(self, name, content):
        entry = {"type": "file", "path": name, "size": len(content)}
        lfs = {"lfs": {"oid": hashlib.sha256(content).hexdigest()}} if "onnx" in name else {}
        return entry | lfs | {"oid": hashlib.sha1(content).hexdigest()}


@pytest.fixture
def hub(start_site, setenv, monkeypatch, tmp_path):
    hub = Hub()
    hub.site = start_site(hub)
    setenv(HF_ENDPOINT=hub.site.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "token"))
    return hub
