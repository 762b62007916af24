"""Swagger UI at `/docs`, in a real browser."""

import json

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.adapters import encoded, plain
from tests.support.browser import PHONE, TOKEN
from tests.support.odd_names import ODD
from tests.support.page_models import BIG, ODD_MODEL

guarded = pytest.mark.parametrize("tab", ["guarded"], indirect=True)


def open_route(tab, model, ending):
    if tab.locator(".routes").count():
        tab.locator(".routes").evaluate("routes => routes.remove()")
        tab.locator(".chooser a", has=tab.get_by_text(model, exact=True)).click()
    else:
        tab.open(model, "docs")
    route = tab.locator(f".opblock:has([data-path$='{ending}'])")
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    return route


def execute(route, status="200"):
    if (clear := route.get_by_role("button", name="Clear")).count():
        clear.click()
    route.get_by_role("button", name="Execute").click()
    reply = route.locator(".live-responses-table .response")
    expect(reply.locator(".response-col_status")).to_contain_text(status)
    return json.loads(reply.locator(".highlight-code pre").text_content())


def assert_is_refused(route, words):
    route.get_by_role("button", name="Execute").click()
    expect(route.get_by_role("alert")).to_contain_text(words)


@guarded
def test_try_it_out_gives_a_prediction(tab):
    route = open_route(tab, "iris", "iris:predict")
    (prediction,) = execute(route)["predictions"]
    assert sum(prediction["output_probability"]) == pytest.approx(1)
    expect(route.locator(".curl-command")).to_contain_text("'Authorization: Bearer TOKEN'")
    route.get_by_label("Example", exact=True).select_option("species, by column")
    assert "sepal_length" in route.locator("textarea").input_value()
    assert len(execute(route)["predictions"][0]) == 3


@guarded
def test_a_large_input_has_no_body_but_a_download_that_works(tab):
    route = open_route(tab, "large", ":predict")
    expect(route.locator("textarea")).to_be_empty()
    assert_is_refused(route, "Type a request first.")
    body = tab.saved(route.get_by_role("link", name="in rows").click)
    route.locator("textarea").fill(body.decode())
    assert len(execute(route)["predictions"][0][2][31]) == 32


def test_a_python_adapter_has_its_own_example(tab):
    route = open_route(tab, "payments", "/v1/serving/payments")
    route.locator("textarea").fill("{}")
    route.get_by_role("button", name="Reset").click()
    assert execute(route)["euros"] == 500


def test_a_long_number_keeps_its_digits(tab):
    route = open_route(tab, "echo", "/v1/serving/echo")
    assert execute(route) == {"got": {"id": BIG}}
    saved = tab.saved(route.get_by_role("button", name="Download").click)
    assert json.loads(saved) == {"got": {"id": BIG}}


def test_the_picture_form_sends_what_it_shows(tab, tmp_path):
    (tmp_path / "red.png").write_bytes(encoded(plain("red")))
    route = open_route(tab, "colours", "/v1/serving/colours")
    chosen, content_type = route.locator(".file-body span"), route.get_by_label("Request content")

    def assert_sends_red():
        expect(chosen).to_contain_text("red.png")
        assert execute(route)["classes"][0] == {"label": "red", "score": 1}

    def assert_sends_nothing():
        expect(chosen).to_have_text("No file is chosen.")
        assert_is_refused(route, "Choose a file first.")

    assert_sends_nothing()
    route.locator("input[type=file]").set_input_files(tmp_path / "red.png")
    content_type.select_option("image/png")
    assert_sends_red()
    for _ in ("close", "open"):
        route.locator(".opblock-summary-control").click()
    assert_sends_red()
    route.get_by_role("button", name="Reset").click()
    assert_sends_nothing()

    route.locator("input[type=file]").set_input_files(tmp_path / "red.png")
    content_type.select_option("application/json")
    assert "b64" in route.locator("textarea").input_value()
    assert execute(route)["classes"][0]["label"] == "blue"
    content_type.select_option("image/png")
    assert_sends_nothing()


def test_odd_names_stay_text_and_fit_a_phone(tab):
    route = open_route(tab, ODD_MODEL, ":predict")
    tab.set_viewport_size(PHONE)
    expect(tab.locator(".opblock-tag").first).to_contain_text(ODD_MODEL)
    assert execute(route) == {"predictions": [[0.5, 0.5]]}
    description = route.locator(".opblock-description").first
    expect(description).to_contain_text(ODD.partition("\r")[0])
    assert description.locator("a, b, img").count() == tab.locator("#made").count() == 0

    route.locator("textarea").fill("{}")
    assert "error" in execute(route, "400")
    error = route.locator(".live-responses-table .highlight-code pre").bounding_box()
    for button in (".download-contents", ".copy-to-clipboard"):
        top = route.locator(f".live-responses-table {button}").bounding_box()["y"]
        assert top >= error["y"] + error["height"]
    assert tab.locator(".opblock-tag small").first.bounding_box()["height"] < 60
    assert not tab.is_wider_than_the_screen()


@guarded
def test_the_documents_have_the_scheme_and_the_path(tab):
    with httpx.Client(
        base_url=tab.url, headers={"authorization": f"Bearer {TOKEN}".encode()}
    ) as to:
        document, swagger = to.get("openapi.json?model=large").json(), to.get("swagger.json").json()

    prefix = httpx.URL(tab.url).path.rstrip("/")
    assert (document["servers"], swagger["basePath"]) == ([{"url": prefix}], prefix)
    assert document["security"] == [{"bearer": []}]
    assert document["components"]["securitySchemes"] == {
        "bearer": {"type": "http", "scheme": "bearer"}
    }
    assert document["paths"]["/healthz"]["get"]["security"] == []
    predict = document["paths"]["/v1/models/large:predict"]["post"]
    assert "security" not in predict
    assert f"({prefix}/openapi/example?" in predict["description"]
