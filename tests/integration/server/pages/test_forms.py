"""Each kind of form at `/`, in a real browser: with no token, and with one under a path."""

import csv
import io
import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.adapters import encoded, plain
from tests.support.browser import bars
from tests.support.page_models import BIG
from tests.support.text_models import unit, vector_of
from tests.support.vocabularies import TEXTS

pytestmark = pytest.mark.parametrize("tab", ["open", "guarded"], indirect=True)

AWKWARD = '-it\'s "a" $(touch made) `b` \\ {c,d}*;!é\x1b\u202e😀'


def assert_code_gives_the_same(tab, folder):
    for language in ("curl", "Python"):
        assert tab.paste(language, folder) == tab.raw_reply()
    assert not (folder / "made").exists()


def assert_code_saves(tab, path, content):
    for language in ("curl", "Python"):
        tab.paste(language, path.parent)
        assert path.read_bytes() == content
        path.unlink()


def upload(tab, path, content, index=0):
    path.write_bytes(content)
    tab.locator("input[type=file]").nth(index).set_input_files(path)


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_iris_opens_on_real_flowers(tab):
    tab.open()
    expect(tab.get_by_label("petal_length")).to_have_value("1.4")
    for species in ("versicolor", "virginica"):
        tab.press(species)
        expect(tab.locator(".label").first).to_have_text(species)

    values = {"sepal_length": "5.1", "sepal_width": "+3.5", "petal_length": "01.4"}
    for name, value in (values | {"petal_width": ".2"}).items():
        tab.get_by_label(name).fill(value)
    answer = tab.run()
    assert bars(answer) == [("setosa", "98.2%"), ("versicolor", "1.8%"), ("virginica", "<0.1%")]
    expect(answer.locator(".timing")).to_contain_text("s · ")
    expect(answer.locator("pre")).to_be_hidden()
    answer.get_by_text("Raw reply").click()
    expect(answer.locator("pre")).to_have_text(
        '{"predictions":[[0.98158354,0.01841649,1.44986725e-8]]}', use_inner_text=True
    )
    expect(tab.locator(".facts")).to_contain_text("FormatONNXVersion1DeviceCPUDigestsha256:")


def test_a_table_has_its_categories_and_missing_values(tab, tmp_path):
    tab.choose("penguins")
    species = tab.get_by_label("species", exact=True)
    assert species.locator("option").all_text_contents() == ["Adelie", "Chinstrap", "Gentoo"]
    species.select_option(label="Gentoo")
    tab.get_by_label("flipper_length_mm", exact=True).fill("215")
    tab.get_by_label("Missing: sex").check()
    assert tab.run().locator(".figure b").text_content() == "4742.94384765625"
    assert_code_gives_the_same(tab, tmp_path)

    tab.choose("nameless")
    tab.get_by_label("Column 1", exact=True).fill("10")
    assert tab.run().locator(".figure b").text_content() == "3.0"


def test_a_csv_is_scored_and_downloaded(tab, tmp_path):
    tab.choose("churn")
    tab.get_by_label("Missing: monthly_fee").check()
    assert {label for label, _ in bars(tab.run())} == {"stays", "leaves"}

    tab.switch_to("CSV file")
    rows = "".join(f"{months},,basic,north\n" for months in range(1, 21))
    upload(tab, tmp_path / f"{AWKWARD}.csv", f"months,monthly_fee,plan,region\n{rows}".encode())
    answer = tab.run()
    expect(answer).to_contain_text("Scored 20 rows")
    scores = tab.saved(lambda: tab.press("Download the scores"))
    header, first, *others = csv.reader(io.StringIO(scores.decode()))
    assert answer.locator("th").all_text_contents() == header
    assert answer.locator("tr").nth(1).locator("td").all_text_contents() == first
    assert len(others) == 19
    assert_code_saves(tab, tmp_path / "scores.csv", scores)

    saved = "Customers\r\nRegion;Plan;Months;Monthly fee\r\nnorth;basic;1,0;\r\n;;;\r\n"
    upload(tab, tmp_path / "saved.csv", saved.encode("utf-8-sig"))
    assert tab.run().locator("td").all_text_contents() == first


def test_no_downloaded_score_is_a_formula(tab, tmp_path):
    tab.choose("notes")
    tab.switch_to("CSV file")
    upload(tab, tmp_path / "notes.csv", b'a,b\n=1+1,"a, ""b""\nc"\n')
    assert tab.run().locator("td").all_text_contents() == ["'=1+1", 'a, "b"\nc']
    assert tab.saved(lambda: tab.press("Download the scores")).splitlines()[1].startswith(b"'=1+1,")


def test_a_text_is_classified_by_two_versions(tab, tmp_path):
    tab.choose("sentiment")
    tab.get_by_label("Text", exact=True).fill("good")
    assert bars(tab.run()) == [("terse", "73.1%"), ("wordy", "26.9%")]

    tab.get_by_label("Compare with").select_option(label="1 (stable)")
    answers = tab.run().locator(".answer")
    assert [bars(each)[0][0] for each in answers.all()] == ["terse", "short"]
    expect(answers.last.locator(".timing")).to_contain_text("version 1")

    tab.get_by_label("Compare with").select_option(label="None")
    tab.get_by_label("Text", exact=True).fill(f"{AWKWARD}\nit")
    tab.get_by_label("Version").select_option("1")
    expect(tab.locator(".facts")).to_contain_text("Version1")
    assert bars(tab.run())[0][0] == "long"
    assert_code_gives_the_same(tab, tmp_path)


def test_entities_are_marked_in_the_text(tab):
    tab.choose("tagger")
    text = f"😀😀 {TEXTS[0]}"
    tab.get_by_label("Text", exact=True).fill(text)
    answer = tab.run()
    entities = json.loads(tab.raw_reply())["entities"]
    assert entities[-1]["start"] > 2
    assert answer.locator("mark span").all_text_contents() == [each["text"] for each in entities]
    assert answer.locator("mark small").all_text_contents() == [each["label"] for each in entities]
    answer.locator("mark small").evaluate_all("labels => labels.forEach(each => each.remove())")
    assert answer.locator(".entities").text_content() == text


def test_passages_come_in_rank_order(tab):
    tab.choose("reranker")
    for number, text in enumerate(("bad", "good good", "it"), start=1):
        tab.get_by_label(f"Passage {number}", exact=True).fill(text)
    tab.get_by_label("Compare with").select_option("1")
    newer, older = tab.run().locator(".answer").all()
    assert bars(newer) == [("good good", "88.1%"), ("it", "50.0%"), ("bad", "26.9%")]
    assert [passage for passage, _ in bars(older)] == ["bad", "it", "good good"]


def test_sentences_get_their_similarity(tab):
    tab.choose("embedder")
    tab.press("Remove sentence 1")
    tab.press("Add a sentence")
    texts = ["good", "a test test test", "it is"]
    for number, text in enumerate(texts, start=1):
        tab.get_by_label(f"Sentence {number}", exact=True).fill(text)
    cells = tab.run().locator("td[title]").evaluate_all("cells => cells.map(each => +each.title)")
    vectors = np.array([unit(vector_of(text)) for text in texts])
    assert cells == pytest.approx((vectors @ vectors.T).ravel(), abs=1e-6)


def test_a_picture_is_chosen_or_dropped(tab, tmp_path):
    tab.choose("colours")
    expect(tab.run()).to_have_text("Choose a picture first.")
    upload(tab, tmp_path / f"{AWKWARD}.png", encoded(plain("red")))
    expect(tab.get_by_alt_text("The chosen picture")).to_have_js_property("naturalWidth", 4)
    assert bars(tab.run())[0] == ("red", "100.0%")
    assert_code_gives_the_same(tab, tmp_path)

    (tmp_path / "-").write_bytes(blue := encoded(plain("blue")))
    drop = """(zone, bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "-"));
        zone.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    tab.locator(".drop").evaluate(drop, list(blue))
    assert bars(tab.run())[0] == ("blue", "100.0%")
    assert_code_gives_the_same(tab, tmp_path)


def test_tensors_keep_every_digit_as_json_and_as_npy(tab, tmp_path):
    tab.choose("tensors")
    expect(tab.locator(".nodes")).to_have_text(
        "wholeint64 of shape [any]xfloat32 of shape [any, 2]"
    )
    tab.get_by_label("Request", exact=True).fill(
        f'{{"inputs": {{"whole": [{BIG}], "x": [[NaN, -0]]}}}}'
    )
    answer = tab.run()
    assert answer.locator(".drawing").locator("b, pre").all_text_contents() == [
        str(BIG),
        "[[NaN, 0.0]]",
    ]
    answer.get_by_text("Raw reply").click()
    reply = tab.saved(lambda: tab.press("Download"))
    assert json.loads(reply)["outputs"]["same"] == [BIG]
    assert [tab.paste(each, tmp_path) for each in ("curl", "Python")] == [reply.decode()] * 2

    tab.switch_to(".npy file")
    x = np.array([[0.1, -2]], np.float32)
    upload(tab, tmp_path / f"{AWKWARD}.npy", as_npy(np.array([BIG])))
    upload(tab, tmp_path / "x.npy", as_npy(x), index=1)
    assert tab.run().locator("b, pre").all_text_contents() == [str(BIG), "[[-0.1, 2]]"]
    assert_code_saves(tab, tmp_path / "outputs.npy", as_npy(np.array([BIG])) + as_npy(-x))


def test_python_starts_from_its_class_or_its_checks(tab, tmp_path):
    tab.choose("payments")
    assert json.loads(tab.get_by_label("Request", exact=True).input_value())["currency"] == "GBP"
    expect(tab.run().locator(".figure").last).to_have_text("euros500.0")

    tab.choose("echo")
    assert json.loads(tab.run().locator(".drawing pre").text_content()) == {"got": {"id": BIG}}
    odd = {"10": [True, None, 1.0, 1e-7], "__proto__": AWKWARD, "2": "x" * 140_000}
    tab.get_by_label("Request", exact=True).fill(json.dumps(odd, ensure_ascii=False))
    for language in ("curl", "Python"):
        assert repr(json.loads(tab.paste(language, tmp_path))) == repr({"got": odd})

    tab.switch_to("File")
    upload(tab, tmp_path / "red.png", encoded(plain("red")))
    expect(tab.run().get_by_alt_text("The answer")).to_have_js_property("naturalWidth", 4)


def test_a_pipeline_is_tried_like_a_model(tab):
    tab.choose("twice")
    expect(tab.locator(".facts")).to_contain_text("FormatPipelineVersion1Stepsadder, adder")
    expect(tab.run().locator(".figure")).to_have_text("sum4.5")

    tab.choose("species")
    expect(tab.get_by_label("Column 0", exact=True)).to_have_value("5.1")
    assert bars(tab.run())[0] == ("setosa", "100.0%")


def test_the_digits_on_a_page_are_found(tab, written):
    tab.choose("finder")
    tab.switch_to("File")
    tab.locator("input[type=file]").set_input_files(written[1] / "find-and-classify/page.png")
    found = json.loads(tab.run().locator(".drawing pre").text_content())
    assert [each["digit"] for each in found] == [0, 8, 9, 8]
