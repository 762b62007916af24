"""Reading wrk and h2load, and counting replies fairly."""

import pytest

from benchmarks.errors import VoidRun
from benchmarks.load import parse_h2load, parse_wrk, reply_rate

WRK = """starting
Running 3s test @ http://127.0.0.1:8000/v2/models/m/infer
  1 threads and 64 connections
  5000 requests in 2.00s, 1.10MB read
{"replies": 5000, "duration_us": 2000000, "median_us": 250, "times": [], "errors": \
{"connect": 0, "read": 0, "write": 0, "timeout": 0, "status": 0}}
"""
H2LOAD = """finished in 2.00s, 500.00 req/s, 38.09KB/s
requests: 1000 total, 1064 started, 1000 done, 1000 succeeded, 0 failed, 0 errored, 0 timeout
status codes: 1000 2xx, 0 3xx, 0 4xx, 0 5xx
traffic: 76.17KB (78000) total, 5.86KB (6000) headers (space savings 90.00%), 39.06KB (40000) data
"""


def test_wrks_rate_and_latency_are_read():
    report = parse_wrk(WRK)

    assert (report.rate(64), report.median_ms) == (2500, 0.25)


@pytest.mark.parametrize("kind", ["connect", "read", "write", "timeout", "status"])
def test_one_error_under_http_load_voids_the_run(kind):
    with pytest.raises(VoidRun, match=f"1 {kind}"):
        parse_wrk(WRK.replace(f'"{kind}": 0', f'"{kind}": 1'))


def test_a_generator_that_broke_off_voids_the_run():
    with pytest.raises(VoidRun, match="Connection refused"):
        parse_wrk("unable to connect to 127.0.0.1:8000 Connection refused")
    with pytest.raises(VoidRun, match="did not finish"):
        parse_h2load("", streams=64, reply_size=40)


def test_h2loads_replies_are_counted():
    assert parse_h2load(H2LOAD, streams=64, reply_size=40) == 1000


def test_a_grpc_error_is_noticed_by_its_missing_message():
    with pytest.raises(VoidRun, match="39960 bytes"):
        parse_h2load(H2LOAD.replace("(40000)", "(39960)"), streams=64, reply_size=40)


def test_a_failed_stream_voids_the_run():
    with pytest.raises(VoidRun, match="3 failed"):
        parse_h2load(H2LOAD.replace("0 failed", "3 failed"), streams=64, reply_size=40)


@pytest.mark.parametrize("batch", [1, 8, 16])
def test_the_rate_does_not_depend_on_how_replies_are_bunched(batch):
    times = [7 + (reply // batch) * batch / 200 for reply in range(80)]

    assert reply_rate(times, burst=16) == pytest.approx(200)


def test_a_single_batch_gives_no_rate():
    with pytest.raises(VoidRun, match="Only 16"):
        reply_rate([1.0] * 16, burst=16)
