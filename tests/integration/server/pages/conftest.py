"""One browser and two servers for all tests of the pages, as each is slow to start."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from modelet.spec.group import API_VERSION, KIND
from tests.support.browser import DESKTOP, TOKEN, Tab
from tests.support.mounted_secrets import mount
from tests.support.page_models import write_page_models
from tests.support.pods import STABLE, free_ports, pod_from
from tests.support.server import serving

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
HOST, PREFIX = "127.0.21.1", "/team/demo"


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("There is no chromium on PATH. On Debian: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="package")
def written(browser, tmp_path_factory):
    """A pod's folder, the claim in it, and the models on that."""
    folder = tmp_path_factory.mktemp("pod")
    root = folder / "source/pvc/models"
    return folder, root, write_page_models(root)


@pytest.fixture(scope="package")
def open_tab(browser, written):
    """On `modelet serve`."""
    _, root, spec = written
    service = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "m"}, "spec": spec}
    (root / "service.yaml").write_text(json.dumps(service))
    with serving(root / "log", root / "service.yaml") as server, browser.new_context() as context:
        yield Tab(context.new_page(), f"{server.url.rstrip('/')}/")


@pytest.fixture(scope="package")
def guarded_tab(browser, written):
    """On a pod that has tokens and an `expose.path`."""
    folder, _, spec = written
    mount(folder / "TOKENS_FOLDER", {"web": TOKEN})
    settings = {
        **spec,
        "format": 1,
        "name": "m",
        "revision": STABLE,
        "models": [each | {"uri": f"pvc://models/{each['uri']}"} for each in spec["models"]],
        "auth": {"bearerTokens": {"secretName": "tokens"}},
        "exposedAt": HOST + PREFIX,
    }
    with (
        pod_from(folder, HOST, free_ports(), json.dumps(settings)) as pod,
        browser.new_context() as context,
    ):
        tab = Tab(context.new_page(), f"{pod.server.url.rstrip('/')}{PREFIX}/")
        tab.open()
        tab.sign_in()
        expect(tab.locator(".bench")).to_be_visible()
        yield tab


@pytest.fixture
def tab(request):
    """Fails the test if the page errs, or asks for anything from elsewhere."""
    tab = request.getfixturevalue(f"{getattr(request, 'param', 'open')}_tab")
    yield tab
    faults, tab.faults[:] = [*tab.faults], []
    tab.set_viewport_size(DESKTOP)
    assert faults == []
