"""Which settings the text benchmark compares, and what it reports of them."""

import numpy as np
import pytest

from benchmarks.errors import VoidRun
from benchmarks.texts.measure import DEFAULTS, compare
from benchmarks.texts.report import render
from benchmarks.texts.servers import LIBRARY, MODELET, Outcome


def taking(*seconds, cpu=0.5, error=0.0):
    """A pass over ten texts, whose times go round."""
    times = iter(seconds * 20)
    return lambda: Outcome(next(times), cpu, np.full(10, error))


def test_a_peer_s_best_settings_are_chosen_by_cpu_time_and_the_lead_over_each_has_an_interval():
    passes = {
        (MODELET, DEFAULTS): taking(1.0),
        (LIBRARY, DEFAULTS): taking(3.5, 4.5),
        (LIBRARY, "batch 8"): taking(1.2, cpu=0.9),
        (LIBRARY, "batch 4"): taking(1.5, 2.0, 2.5),
        (LIBRARY, "batch 2"): taking(1.25, cpu=0.52),
    }

    table = render({"Work": compare(passes, rounds=6)})

    assert table.splitlines()[2:] == [
        "| Work | Modelet, defaults | 10 | 50 |  |",
        "| Work | Sentence Transformers, defaults | 2.54 | 50 | 4.00x |",
        "| Work | Sentence Transformers, batch 4 | 5 | 50 | 2.00x (1.50 to 2.50) |",
        "| Work | Sentence Transformers, batch 2 | 8 | 52 | 1.25x |",
    ]


def test_an_answer_beyond_the_tolerance_voids_the_run():
    passes = {(MODELET, DEFAULTS): taking(1.0, error=2e-4)}
    passes |= {(LIBRARY, each): taking(4.0) for each in (DEFAULTS, "batch 4")}

    with pytest.raises(VoidRun, match="Modelet, defaults does not answer as"):
        compare(passes, rounds=1)
