"""The planner, through random edits, failures and restarts. `make soak` tries more."""

import os
import random

import pytest

from modelet.spec.rollout import Rollout
from tests.support.operator.simulation import World

SEEDS = range(int(os.environ.get("SEEDS", "40")))
MOST_REPLICAS = 4
MODELS = {"aaaaaaaa": "x1", "bbbbbbbb": "x2", "cccccccc": "x3", "0bad0bad": "x!", "0ddba110": "y1"}
LAST = "1a571a57"


def stir(world):
    chance = world.chance
    if chance.random() < 0.06:
        world.spec = chance.choice([*MODELS, None])
    if chance.random() < 0.04:
        world.replicas = chance.randrange(MOST_REPLICAS + 1)
    if chance.random() < 0.05:
        world.evict()
    if chance.random() < 0.02:
        name = chance.choice(list(MODELS))
        world.store[name] = f"{MODELS[name]}.{world.now}{chance.choice(['', '', '!'])}"


def step(world, *, killed=False, speed=1.0):
    plan = world.plan()
    assert all(revision.replicas >= 0 for revision in plan.revisions.values())
    had = sum(min(len(world.ready(name)), size) for name, size in world.sizes.items())
    world.write(plan, killed=killed)
    has = sum(min(len(world.ready(name)), size) for name, size in world.sizes.items())
    given_up = world.rollout.strategy == "ReplaceFirst"
    assert has >= min(had, world.replicas - given_up)
    world.tick(speed=speed)


def settle(world):
    for _ in range(120):
        step(world)
    assert len(world.ready()) == len(world.pods) == world.replicas
    assert len({pod.fetched for pod in world.pods}) == 1
    before = dict(world.records), dict(world.sizes)
    step(world)
    assert (world.records, world.sizes) == before


def a_world(seed, strategy, **rollout):
    chance = random.Random(seed)
    gpus = MOST_REPLICAS + (strategy == "SurgeFirst")
    settings = Rollout.parse({"strategy": strategy, **rollout})
    world = World(chance, {**MODELS, LAST: "x9"}, settings, gpus, "aaaaaaaa", MOST_REPLICAS)
    settle(world)
    return world


@pytest.mark.parametrize("on_demand", [False, True])
@pytest.mark.parametrize("strategy", ["SurgeFirst", "ReplaceFirst"])
def test_it_keeps_capacity_and_the_contract_and_ends_with_the_last_edit(strategy, on_demand):
    for seed in SEEDS:
        world = a_world(seed, strategy)
        world.on_demand = on_demand
        try:
            for _ in range(250):
                stir(world)
                step(world, killed=world.chance.random() < 0.2, speed=0.7)
                assert all(pod.fetched[0] == "x" for pod in world.ready())
            world.spec, world.replicas = LAST, world.chance.randint(1, MOST_REPLICAS)
            settle(world)
            assert {pod.revision for pod in world.pods} == {LAST}
            assert len(world.records) <= 2
        except AssertionError as error:
            error.add_note(f"With the seed {seed}.")
            raise


@pytest.mark.parametrize("strategy", ["SurgeFirst", "ReplaceFirst"])
@pytest.mark.parametrize("spec", ["aaaaaaaa", "0bad0bad", "0ddba110", None])
def test_an_overwritten_model_regains_all_replicas_whatever_the_spec_asks_for(strategy, spec):
    world = a_world(0, strategy)
    world.spec, world.store["aaaaaaaa"] = spec, "x7"
    world.evict()
    for _ in range(150):
        step(world)
        assert len(world.ready()) >= MOST_REPLICAS - 2 + (strategy == "SurgeFirst")
    assert [pod.fetched for pod in world.ready()] == ["x7"] * MOST_REPLICAS


@pytest.mark.parametrize("strategy", ["SurgeFirst", "ReplaceFirst"])
def test_a_model_that_is_overwritten_by_a_bad_one_keeps_its_running_pods_until_it_is_mended(
    strategy,
):
    world = a_world(0, strategy)
    world.store["aaaaaaaa"] = "x!"
    world.evict()
    for _ in range(100):
        step(world)
    assert [pod.fetched for pod in world.ready()] == ["x1"] * (MOST_REPLICAS - 1)

    world.store["aaaaaaaa"] = "x1"
    settle(world)


def test_replace_first_stops_no_pod_for_a_lost_pin_as_that_pod_could_never_come_back():
    world = a_world(0, "ReplaceFirst")
    world.store["aaaaaaaa"] = "x!"
    world.evict()
    while not world.records["aaaaaaaa"].lost:
        step(world)
    world.replicas = 1
    for _ in range(100):
        step(world)
        assert world.ready()


def test_an_accepted_break_is_rolled_out_and_going_back_is_never_refused():
    world = a_world(0, "SurgeFirst", acceptBreakingRevision="0ddba110")
    for world.spec, fetched in (("0ddba110", "y1"), ("aaaaaaaa", "x1")):
        settle(world)
        assert world.pods[0].fetched == fetched


def asleep_with_one_gpu(strategy):
    world = a_world(0, strategy)
    world.on_demand, world.replicas, world.gpus = True, 0, 1
    for _ in range(5):
        step(world)
    assert not world.pods
    return world


@pytest.mark.parametrize("strategy", ["SurgeFirst", "ReplaceFirst"])
@pytest.mark.parametrize(
    ("spec", "woken"),
    [("bbbbbbbb", "bbbbbbbb"), ("0bad0bad", "aaaaaaaa"), ("0ddba110", "aaaaaaaa")],
)
@pytest.mark.parametrize("ticks", range(1, 12))
def test_a_change_at_zero_is_gated_at_once_and_a_refused_one_wakes_the_good_revision(
    strategy, spec, woken, ticks
):
    world = asleep_with_one_gpu(strategy)
    world.spec = spec
    step(world)
    assert (world.sizes[spec], world.sizes["aaaaaaaa"]) == (1, 0)
    for _ in range(ticks):
        step(world)

    world.replicas = 1
    for _ in range(10):
        step(world)

    assert [pod.revision for pod in world.ready()] == [woken]


def test_a_change_that_passed_at_zero_gives_its_pod_back():
    world = asleep_with_one_gpu("SurgeFirst")
    world.spec = "bbbbbbbb"

    for _ in range(10):
        step(world)

    serving = world.plan().serving
    assert (serving.id, serving.record.rolled_out, world.pods) == ("bbbbbbbb", True, [])
