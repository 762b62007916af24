"""Who is sampled when, and what is kept."""

from collections import Counter
from itertools import count, cycle

from benchmarks import measure
from benchmarks.errors import VoidRun
from benchmarks.measure import best_setting, compare
from benchmarks.plan import COMPARISONS, SERVERS


def compared(name, sample, *, rounds, deadline=0):
    def sampler_of(launch, case):
        return lambda seconds: {"": sample(launch)}

    return compare(COMPARISONS[name], sampler_of, servers=SERVERS, rounds=rounds, deadline=deadline)


def test_a_trial_finds_the_best_setting_though_the_machine_slows_steadily():
    samples, speed = Counter(), (0.9**step for step in count())

    def at(rate):
        def sample(seconds):
            samples[rate] += 1
            return {"": rate * next(speed)}

        return sample

    assert best_setting("mosec", {"slow": at(40), "near": at(95), "best": at(100)}, 60) == "best"
    assert samples == {40: 2, 95: 8, 100: 8}


def test_a_peer_is_sampled_afresh_at_its_best_setting():
    result = compared("xgboost", lambda launch: 100 - abs(launch.setting.batch - 32), rounds=3)

    assert [(each.server, each.setting, each.values) for each in result.series] == [
        ("modelet", "", [69] * 3),
        ("mlserver", "batch 32, 10 ms", [100] * 3),
    ]


def test_later_rounds_go_to_modelet_and_the_peers_that_may_be_best():
    rates = {"mosec": cycle([10, 14]), "triton": cycle([11])}

    result = compared(
        "image-json", lambda launch: next(rates.get(launch.server, iter([5]))), rounds=10
    )

    assert {(each.metric, each.server): len(each.values) for each in result.series} == {
        **{("image-json", server): 10 for server in ("modelet", "mosec", "triton")},
        **{("image-json", server): 6 for server in ("mlserver", "kserve")},
        ("image-json-x10", "modelet"): 6,
    }


def test_a_server_that_fails_late_loses_its_own_samples_only():
    samples = Counter()

    def sample(launch):
        samples[launch.server] += 1
        if launch.server == "kserve" and samples["kserve"] == 4:
            raise VoidRun("A wrong answer.")
        return 1

    result = compared("latency", sample, rounds=6)

    assert result.failures == ["kserve on latency: A wrong answer."]
    assert {each.server: len(each.values) for each in result.series} == dict.fromkeys(
        ["modelet", "mosec", "triton", "mlserver"], 6
    )


def test_rounds_fill_the_time_but_are_never_too_few_for_an_interval(monkeypatch):
    taken = []  # Each sample takes a second, and the five warm-ups come first.
    monkeypatch.setattr(measure, "monotonic", lambda: len(taken))

    def rounds_until(deadline):
        taken.clear()
        result = compared("latency", lambda _: taken.append(1) or 1, rounds=0, deadline=deadline)
        return {len(each.values) for each in result.series}

    assert (rounds_until(64), rounds_until(1)) == ({10}, {6})
