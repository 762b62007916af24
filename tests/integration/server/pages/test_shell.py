"""What surrounds the forms: the token, the choice of a model, errors, and small screens."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, TOKEN, Tab, bars
from tests.support.models import constant, write_model
from tests.support.odd_names import ODD
from tests.support.page_models import MARKUP, ODD_LABELS, ODD_MODEL
from tests.support.server import serving

both_pages = pytest.mark.parametrize("at", ["", "docs"])


def assert_shows(tab, name):
    expect(tab.page).to_have_title(f"{name} · Modelet")
    expect(tab.locator(".title h1, .opblock-tag").first).to_contain_text(name)
    expect(tab.locator(".chooser [aria-current] b")).to_have_text(name)


@both_pages
@pytest.mark.parametrize("tab", ["guarded"], indirect=True)
def test_a_new_tab_asks_for_the_token_and_tells_nothing(tab, at):
    with tab.context.new_page() as page:
        new = Tab(page, tab.url, tab.faults)
        # With a slash too few or too many, relative links would lead elsewhere.
        new.goto(f"{tab.url}docs/" if at else tab.url.rstrip("/"))
        new.sign_in("wrong")
        expect(new.get_by_role("alert")).to_contain_text("not one of this service's")
        assert (page.url, "iris" in page.content()) == (tab.url + at, False)

        new.sign_in()
        assert_shows(new, "iris")
        stored = "[Object.values(sessionStorage), localStorage.length, document.cookie]"
        assert new.evaluate(stored) == [[TOKEN], 0, ""]

        new.press("Forget token")
        expect(new.get_by_label("Token")).to_be_focused()
        assert (new.evaluate(stored), "penguins" in page.content()) == ([[], 0, ""], False)


@both_pages
def test_the_address_the_list_and_the_model_always_agree(tab, at):
    tab.open("nope", at)
    expect(tab.get_by_role("alert")).to_contain_text("There is no model 'nope'.")
    expect(tab.locator(".chooser [aria-current]")).to_have_count(0)
    links = tab.locator(".chooser a")
    links.first.click()
    assert_shows(tab, "iris")

    tab.keyboard.press("ArrowDown")
    expect(links.nth(1)).to_be_focused()
    assert tab.page.url.endswith("?model=iris")
    tab.keyboard.press("Enter")
    assert_shows(tab, "churn")

    tab.go_back()
    assert_shows(tab, "iris")
    tab.go_forward()
    assert_shows(tab, "churn")


def test_the_keyboard_is_enough(tab):
    tab.open()
    expect(tab.locator(".bench")).to_be_visible()
    for _ in range(4):
        tab.keyboard.press("Tab")
    tab.keyboard.type("sentim")
    tab.keyboard.press("Enter")
    assert_shows(tab, "sentiment")
    for _ in range(5):
        tab.keyboard.press("Tab")
    expect(tab.get_by_label("Text", exact=True)).to_be_focused()
    tab.keyboard.press("Control+A")
    tab.keyboard.type("good")
    tab.keyboard.press("Control+Enter")
    expect(tab.locator(".label").first).to_have_text("terse")


def test_an_error_replaces_the_last_answer(tab):
    tab.choose("tensors")
    expect(tab.run().locator(".drawing")).to_be_visible()
    for request, error in (
        ('{"inputs": {"whole": [1]}}', "lacks the input 'x'"),
        ('{"inputs":\n [1,]}', "Expected a value at line 2, column 5."),
        ('{"a": 1, "a": 2}', "a key that the object does not have yet"),
    ):
        tab.get_by_label("Request", exact=True).fill(request)
        answer = tab.run()
        expect(answer.get_by_role("alert")).to_contain_text(error)
        expect(answer.locator(".drawing")).to_have_count(0)

    tab.choose("iris")
    tab.get_by_label("petal_width").fill("1,5")
    expect(tab.run()).to_have_text("petal_width must be a number, such as 12 or -0.5.")


def test_a_large_input_has_no_request_that_would_fail(tab):
    tab.choose("large")
    expect(tab.run()).to_have_text("Choose a .npy file for x first.")
    tab.switch_to("JSON")
    expect(tab.run()).to_have_text("Type a request as JSON first.")


def test_names_labels_and_answers_stay_text(tab, tmp_path):
    tab.choose(ODD_MODEL)
    assert tab.locator(".nodes code").text_content() == ODD
    expect(tab.run().locator(".drawing pre")).to_have_text("[[0.5, 0.5]]")
    assert tab.paste("curl", tmp_path) == tab.paste("Python", tmp_path) == tab.raw_reply()
    assert tab.locator("#made").count() == 0

    tab.choose("labels")
    assert tab.locator(".column label").all_text_contents() == [ODD, MARKUP]
    assert bars(tab.run()) == [(label, "50.0%") for label in ODD_LABELS]
    assert tab.paste("curl", tmp_path) == tab.paste("Python", tmp_path) == tab.raw_reply()
    assert tab.locator("#made").count() == 0

    tab.choose("echo")
    tab.get_by_label("Request", exact=True).fill(json.dumps(MARKUP))
    expect(tab.run().locator(".figure b")).to_have_text(MARKUP)
    assert (tab.locator("#made").count(), [*tmp_path.iterdir()]) == (0, [])


def test_a_phone_in_dark_mode(tab):
    def lightness():
        colours = "body => ['backgroundColor', 'color'].map(each => getComputedStyle(body)[each])"
        return [int(each[4:].partition(",")[0]) for each in tab.locator("body").evaluate(colours)]

    tab.set_viewport_size(PHONE)
    tab.open("iris")
    tab.locator(".chooser summary").click()
    tab.locator(".chooser a", has_text="long").click()
    assert_shows(tab, ODD_MODEL)
    tab.get_by_label("Request", exact=True).fill(json.dumps({"inputs": {"x" * 200: 1}}))
    expect(tab.run().get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert not tab.is_wider_than_the_screen()
    assert tab.locator(".badge").bounding_box()["height"] < 30

    page, text = lightness()
    tab.emulate_media(color_scheme="dark")
    dark_page, dark_text = lightness()
    tab.emulate_media(color_scheme="light")
    assert max(text, dark_page) < 50 < 200 < min(page, dark_text)


def test_five_hundred_models(tab, tmp_path):
    for number in range(500):
        write_model(tmp_path / f"models/m{number:03}/1", constant(number))
    with serving(tmp_path / "log", tmp_path / "models") as server, tab.context.new_page() as page:
        many = Tab(page, f"{server.url.rstrip('/')}/", tab.faults)
        many.open("m400")
        expect(many.locator(".chooser [aria-current]")).to_be_in_viewport()
        assert many.locator(".chooser a").count() == 500
        assert many.locator(".chooser a[tabindex='0']").count() == 1
        many.get_by_label("Filter the models").fill("M49")
        assert many.locator(".chooser a:visible").count() == 10
        many.keyboard.press("Enter")
        assert_shows(many, "m490")
        expect(many.run().locator(".figure b")).to_have_text("490.5")
