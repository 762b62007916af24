"""What the table says follows from the samples."""

import pytest

from benchmarks import table
from benchmarks.errors import SetupError
from benchmarks.rows import ROWS
from benchmarks.samples import Run, Sample
from benchmarks.verdicts import Figure, Verdict, figure, judge

ROW = {row.metric: row for row in ROWS}


def rounds(metric, server, *values, setting=""):
    return [Sample(metric, server, setting, n, value, 0) for n, value in enumerate(values, 1)]


def test_a_peer_is_shown_at_the_setting_with_the_best_median():
    samples = [
        *rounds("small", "mosec", 10, 900, 20, setting="unbatched"),
        *rounds("small", "mosec", 50, 30, 40, setting="batched"),
    ]

    assert figure(samples, ROW["small"], "mosec") == Figure(40, 30, 50, "batched")


@pytest.mark.parametrize(("ours", "met"), [(99, False), (100, True)])
def test_predict_is_held_to_mosecs_rate_on_its_own_route(ours, met):
    samples = rounds("small-predict", "modelet", ours) + rounds("small", "mosec", 100)

    assert judge(samples, ROW["small-predict"]) == Verdict(met, ours / 100)


@pytest.mark.parametrize(("ours", "met"), [(2, True), (3, False)])
def test_latency_is_held_to_the_quickest_peers(ours, met):
    samples = rounds("latency", "modelet", ours)
    for peer, milliseconds in {"mosec": 4, "triton": 2, "mlserver": 8, "kserve": 9}.items():
        samples += rounds("latency", peer, milliseconds)

    assert judge(samples, ROW["latency"]) == Verdict(met, ours / 2)


@pytest.mark.parametrize(("ours", "met"), [(500, None), (150, False)])
def test_with_a_peer_left_out_a_target_can_be_missed_but_not_met(ours, met):
    samples = rounds("image-json", "modelet", ours) + rounds("image-json", "mosec", 100)

    assert judge(samples, ROW["image-json"]).met is met


@pytest.mark.parametrize(("rate", "met"), [(10.1, True), (9.9, False)])
def test_a_tenfold_tensor_may_cost_half_as_much_again_per_element(rate, met):
    samples = rounds("image-json", "modelet", 150) + rounds("image-json-x10", "modelet", rate)

    assert judge(samples, ROW["image-json-x10"]).met is met


@pytest.mark.parametrize(("offered", "met"), [(10, True), (6, False)])
def test_goodput_counts_only_if_every_round_was_really_overloaded(offered, met):
    samples = [
        *rounds("minilm", "modelet", 200, 200, 200),
        *rounds("overload-goodput", "modelet", 190, 190, 190),
        *rounds("overload-offered", "modelet", 10, offered, 10),
    ]

    assert judge(samples, ROW["overload-goodput"]) == Verdict(met, 0.95)


def test_a_failed_probe_does_not_hide_behind_the_median():
    samples = [
        *rounds("overload-failed-probes", "modelet", 0, 1, 0),
        *rounds("overload-offered", "modelet", 10, 10, 10),
    ]

    assert judge(samples, ROW["overload-failed-probes"]).met is False


def test_saved_samples_give_the_table_again(tmp_path):
    samples = [
        *rounds("small", "modelet", 30_040, 31_000, 29_000),
        *rounds("small", "mosec", 40_000, 40_000, 40_000, setting="batched"),
    ]
    Run("2030-01-01", "A machine", {"mosec": "1"}, False, samples).save(tmp_path / "run.json")

    row = table.render(Run.load(tmp_path / "run.json")).splitlines()[2]

    assert [cell.strip() for cell in row.split("|")[2:-1]] == [
        "30,000 (29,000 to 31,000)",
        "40,000 (batched)",
        "≥ 1x mosec",
        "**No**, 0.75x",
    ]


def test_the_published_table_has_plain_names_and_no_targets():
    samples = [*rounds("small", "modelet", 30_000), *rounds("small", "mosec", 40_000)]
    run = Run("2030-01-01", "A machine", {"mosec": "1"}, True, samples)

    head, _, row, *_ = table.render(run, for_page=True).splitlines()

    assert head == "| Workload | Modelet | mosec |"
    assert row == "| Small model, 64 connections, requests/s | 30,000 | 40,000 |"


def test_only_what_is_between_the_pages_markers_is_replaced():
    page = "Before\n<!-- benchmark -->{}<!-- /benchmark -->\nAfter\n"

    assert table.between_markers(page.format("\nold\n"), "new") == page.format("\nnew\n")
    with pytest.raises(SetupError, match="<!-- benchmark -->"):
        table.between_markers("No markers", "new")
