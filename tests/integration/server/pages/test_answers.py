"""An answer is drawn as it is, however odd, and belongs to the last request."""

import json

from playwright.sync_api import expect

from tests.support.browser import bars


def ask(tab, request):
    tab.get_by_label("Request", exact=True).fill(request)
    return tab.run()


def test_scores_that_are_no_probabilities_are_no_percentages(tab):
    tab.choose("scores")
    answer = ask(tab, '{"instances": [[0.5, 0.9, 0.25, 0]]}')
    assert bars(answer) == [("b", "0.9"), ("a", "0.5"), ("c", "0.25"), ("d", "0")]
    assert bars(ask(tab, '{"instances": [[0.25, 0.75, 0, 0]]}'))[0] == ("b", "75.0%")


def test_nan_and_infinities_keep_the_order_and_the_lengths_true(tab):
    tab.choose("scores")
    answer = ask(tab, '{"instances": [[-Infinity, NaN, 0.5, Infinity]]}')
    assert bars(answer) == [("d", "Infinity"), ("c", "0.5"), ("a", "-Infinity"), ("b", "NaN")]
    widths = answer.locator(".track div").evaluate_all("all => all.map(each => each.style.width)")
    assert widths == ["100%", "50%", "0%", "0%"]


def test_an_empty_text_is_not_a_missing_value(tab):
    tab.choose("echo")
    assert [ask(tab, each).locator("b").text_content() for each in ('""', "null")] == ['""', "null"]

    tab.choose("churn")
    tab.get_by_label("region", exact=True).fill("")
    expect(tab.locator(".snippet pre")).to_contain_text('"region": ""')
    tab.get_by_label("Missing: region").check()
    expect(tab.locator(".snippet pre")).to_contain_text('"region": null')


def test_a_late_answer_does_not_replace_a_newer_one(tab):
    tab.choose("echo")
    held = []
    tab.route("**/v1/serving/echo", lambda route: held.append(route), times=1)
    tab.get_by_label("Request", exact=True).fill("1")
    with tab.expect_request("**/v1/serving/echo"):
        tab.press("Run")
    with tab.expect_event("requestfailed"):
        answer = ask(tab, "2")
    held[0].fulfill(json={"got": 1})
    expect(answer.locator("b")).to_have_text("2")


def test_a_model_that_was_replaced_under_an_open_page_has_its_own_labels(tab):
    def replace(route):
        model = route.fetch().json() | {"digest": "sha256:retrained"}
        model["forms"][0]["outputs"][0]["labels"].reverse()
        route.fulfill(body=json.dumps(model))

    tab.choose("scores")
    with tab.route("**/page/model.json?*", replace):
        assert bars(ask(tab, '{"instances": [[1, 0, 0, 0]]}'))[0] == ("d", "100.0%")
    expect(tab.locator(".digest")).to_have_text("sha256:retrained")
