"""What the tables say follows from the samples."""

from dataclasses import replace

import pytest

from benchmarks import table
from benchmarks.errors import SetupError
from benchmarks.plan import COMPARISONS, PEERS
from benchmarks.rows import ALONE, BESIDE_PEERS
from benchmarks.samples import Result, Run, Series
from benchmarks.verdicts import judged, lead, verdict

ROW = {row.metric: row for row in (*BESIDE_PEERS, *ALONE)}
DRIFT = [1, 1.5, 1, 0.7, 1.3, 1]


def drifting(metric, server, value, setting=""):
    return Series(metric, server, setting, [value * speed for speed in DRIFT])


def a_run(*series, comparisons=("small",), failures=()):
    results = {name: Result(list(series), list(failures)) for name in comparisons}
    return Run("2030-01-01", "A machine", {"mosec": "1"}, True, results)


@pytest.mark.parametrize(
    ("ratios", "word"),
    [
        ([1.25, 1.3, 1.3, 1.3, 1.3, 1.4], "Yes"),
        ([1.2, 1.3, 1.3, 1.3, 1.3, 1.4], "Probably"),
        ([1.3, 1.3], "Probably"),
        ([1.1, 1.2, 1.2, 1.2, 1.2, 1.3], "Probably not"),
        ([1.1, 1.2, 1.2, 1.2, 1.2, 1.24], "No"),
    ],
)
def test_a_verdict_is_firm_only_if_the_whole_interval_agrees(ratios, word):
    ours, theirs = (
        Series("small", "modelet", "", ratios),
        Series("small", "mosec", "", [1] * len(ratios)),
    )

    assert verdict(a_run(ours, theirs), ROW["small"]) == word


@pytest.mark.parametrize(("ours", "word"), [(99, "No"), (100, "Yes")])
def test_predict_is_held_to_mosecs_rate_on_its_own_route(ours, word):
    run = a_run(drifting("small-predict", "modelet", ours), drifting("small", "mosec", 100))

    assert verdict(run, ROW["small-predict"]) == word


@pytest.mark.parametrize(("ours", "word"), [(2, "Yes"), (3, "No")])
def test_latency_is_held_to_the_quickest_peers(ours, word):
    peers = (drifting("latency", peer, ms) for peer, ms in zip(PEERS, (4, 2, 8, 9), strict=True))
    run = a_run(drifting("latency", "modelet", ours), *peers)

    ratio, peer = lead(run, ROW["latency"])

    assert verdict(run, ROW["latency"]) == word
    assert (ratio.median, peer.server) == (pytest.approx(2 / ours), "triton")


@pytest.mark.parametrize(("ours", "word"), [(500, ""), (150, "No")])
def test_with_a_peer_left_out_a_target_can_be_missed_but_not_met(ours, word):
    run = a_run(drifting("image-json", "modelet", ours), drifting("image-json", "mosec", 100))

    assert verdict(run, ROW["image-json"]) == word


@pytest.mark.parametrize(("rate", "word"), [(10.1, "Yes"), (9.9, "No")])
def test_a_tenfold_tensor_may_cost_half_as_much_again_per_element(rate, word):
    run = a_run(drifting("image-json", "modelet", 150), drifting("image-json-x10", "modelet", rate))

    assert verdict(run, ROW["image-json-x10"]) == word


def test_a_peer_that_left_early_is_paired_with_the_rounds_that_it_was_in():
    ours = Series("small", "modelet", "", [2 * speed for speed in DRIFT] + [9] * 10)

    assert lead(a_run(ours, drifting("small", "kserve", 1)), ROW["small"])[0].interval == (2, 2)


def test_overload_is_paired_with_the_peak_of_its_own_round():
    run = a_run(drifting("peak", "modelet", 200), drifting("overload", "modelet", 190))

    assert judged(run, ROW["overload"]).interval == pytest.approx((0.95, 0.95))


def test_a_failed_probe_does_not_hide_behind_the_median():
    run = a_run(Series("overload-failed-probes", "modelet", "", [0] * 11 + [1]))

    assert verdict(run, ROW["overload-failed-probes"]) == "No"


SMALL = a_run(
    Series("small", "modelet", "", [30_040, 48_000, 30_040, 20_000, 39_000, 30_040]),
    drifting("small-cpu", "modelet", 33),
    drifting("small-load", "modelet", 0.95),
    drifting("small", "mosec", 40_000, setting="batched"),
)


def test_saved_samples_give_the_tables_again(tmp_path):
    SMALL.save(tmp_path / "run.json")

    text = " ".join(table.for_terminal(Run.load(tmp_path / "run.json")).split())

    assert "| 30,000 [33 µs] | 40,000 [batched] |" in text
    assert "| ≥ 1.25x mosec | 0.751x (0.714 to 0.800) | No |" in text
    assert "The load generator may have held modelet back on small: it was 95% busy." in text
    with pytest.raises(SetupError, match="has no samples"):
        Run.load(tmp_path / "other.json")


def test_the_published_table_has_plain_names_and_no_targets():
    page = table.for_page(SMALL)

    assert page.splitlines()[:3:2] == [
        "| Workload | Modelet's lead | Modelet | mosec |",
        "| Small model, 64 callers, requests/s | 0.751x (0.714 to 0.800)<br><sub>over mosec; "
        "6 rounds</sub> | 30,000<br><sub>33 µs</sub> | 40,000<br><sub>batched</sub> |",
    ]
    assert "1.25" not in page


def test_a_run_is_whole_once_what_failed_has_been_measured_again():
    whole, failed = a_run(comparisons=COMPARISONS), a_run(failures=["mosec on small: No reply."])
    earlier = failed.on_top_of(whole)

    assert earlier.lacking() == ["small"]
    assert a_run().on_top_of(earlier).lacking() == []
    assert not a_run().on_top_of(replace(earlier, is_standard=False)).is_standard
    with pytest.raises(SetupError, match="Leave out --amend"):
        a_run().on_top_of(replace(earlier, machine="Another"))


def test_only_what_is_between_the_pages_markers_is_replaced(tmp_path):
    page, text = tmp_path / "page.md", "Before\n<!-- benchmark -->{}<!-- /benchmark -->\nAfter\n"
    page.write_text(text.format("\nold\n"))

    table.rewrite(page, "new")

    assert page.read_text() == text.format("\nnew\n")
    page.write_text("No markers")
    with pytest.raises(SetupError, match="<!-- benchmark -->"):
        table.rewrite(page, "new")
