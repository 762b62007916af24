"""Swagger UI, in a real browser against a real server."""

import json
import shutil

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.adapters import encoded, plain, write_json, write_sentiment_model
from tests.support.models import identity, parse, write_model
from tests.support.paths import IRIS
from tests.support.server import serving

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ODD_MODEL = "<img src=x id=made> \"'&{é} *a* #?"
ODD_INPUT = "`<img src=x id=made>``\n\n![a](x) [b](x) **c** www.invalid"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("There is no chromium on PATH. On Debian: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(folder / "iris/1", onnx.load(IRIS / "model.onnx"))
    write_model(folder / "pictures/1", identity("float", "[N, 3, 224, 224]"))
    odd = parse(identity("float"))
    odd.graph.input[0].name = odd.graph.node[0].input[0] = ODD_INPUT
    write_model(folder / f"odd {ODD_MODEL}/1", odd)
    write_sentiment_model(folder / "sentiment/1")
    write_model(folder / "upload/1", identity("float", "[N, 3, 1, 1]"))
    preprocessor = {"image_processor_type": "ViTImageProcessor", "size": 1, "do_normalize": False}
    write_json(folder / "upload/1", "preprocessor_config.json", preprocessor)
    with serving(tmp_path_factory.mktemp("log") / "log", folder) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """Fails the test if the page errs, or asks for anything from elsewhere."""
    faults = []

    def keep_inside(route):
        if route.request.url.startswith(f"{server.url.rstrip('/')}/"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with browser.new_context(base_url=server.url) as context:
        context.route("**/*", keep_inside)
        page = context.new_page()
        # What the content security policy blocks makes no request, but shows here.
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", faults.append)
        yield page
    assert faults == []


def open_route(page, ending):
    route = page.locator(f".opblock:has([data-path$='{ending}'])")
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    return route


def execute(route):
    route.get_by_role("button", name="Execute").click()
    reply = route.locator(".live-responses-table .response")
    expect(reply.locator(".response-col_status")).to_have_text("200")
    return json.loads(reply.locator(".highlight-code pre").text_content())


def test_try_it_out_gives_a_prediction(page):
    page.goto("/")
    route = open_route(page, "iris:predict")
    (prediction,) = execute(route)["predictions"]
    assert sum(prediction["output_probability"]) == pytest.approx(1)

    route = open_route(page, "/v1/serving")
    route.locator("textarea").fill('{"inputs": [[[6.7, 3.0, 5.2, 2.3]]]}')
    assert execute(route)["outputs"][0] == ["virginica"]


def test_a_chosen_models_names_stay_text(page):
    page.goto("/docs")
    page.get_by_role("combobox").select_option(f"odd {ODD_MODEL}")
    expect(page.locator(".opblock-tag").first).to_contain_text(ODD_MODEL)
    route = open_route(page, ":predict")
    assert execute(route) == {"predictions": [0.5]}
    description = route.locator(".opblock-description").first
    expect(description).to_contain_text(ODD_INPUT.replace("\n", "\\n"))
    assert description.locator("a, img, strong").count() == page.locator("#made").count() == 0


def test_a_pictures_route_opens_and_offers_its_example(page, server):
    page.goto("/docs?model=pictures")
    route = open_route(page, ":predict")
    assert len(route.locator("textarea").input_value()) < 1000
    with page.expect_download() as download:
        route.get_by_role("link", name="in rows").click()
    body = download.value.path().read_bytes()
    assert server.client.post("/v1/models/pictures:predict", content=body).status_code == 200


def test_a_sentence_can_be_typed(page):
    page.goto("/docs?model=sentiment")
    route = open_route(page, "/v1/serving/sentiment")
    route.locator("textarea").fill('{"text": "it is a good test"}')
    assert execute(route)["classes"][0]["label"] == "long"


def test_a_picture_can_be_uploaded(page, tmp_path):
    (tmp_path / "red.png").write_bytes(encoded(plain("red")))
    page.goto("/docs?model=upload")
    route = open_route(page, "/v1/serving/upload")
    route.locator("input[type=file]").set_input_files(tmp_path / "red.png")
    assert execute(route) == {"outputs": [[[[[1]], [[0]], [[0]]]]]}
