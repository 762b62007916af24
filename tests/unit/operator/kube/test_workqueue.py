import asyncio
from contextlib import asynccontextmanager

from modelet_operator.kube.workqueue import Lane, WorkQueue


@asynccontextmanager
async def working(job, workers=2, **options):
    queue = WorkQueue(job, **options)
    async with asyncio.timeout(10), asyncio.TaskGroup() as group:
        tasks = [group.create_task(queue.work()) for _ in range(workers)]
        yield queue
        for task in tasks:
            task.cancel()


def test_events_during_a_job_cause_one_more_run_after_it_and_hold_up_no_other_key():
    async def scenario():
        started, release = asyncio.Queue(), asyncio.Event()

        async def job(key):
            started.put_nowait(key)
            if key == "slow":
                await release.wait()

        async with working(job) as queue:
            queue.add("slow")
            assert await started.get() == "slow"
            for key in ["slow", "slow", "slow", "other"]:
                queue.add(key)
            assert await started.get() == "other"
            release.set()
            assert await started.get() == "slow"
            queue.add("last")
            assert await started.get() == "last"

    asyncio.run(scenario())


def test_a_failing_job_backs_off_up_to_a_limit_and_starts_afresh_after_a_success(caplog):
    outcomes = iter([OSError(), OSError(), OSError(), 0.001, KeyError(), None])

    async def scenario():
        finished = asyncio.Event()

        async def job(_):
            result = next(outcomes)
            if isinstance(result, Exception):
                raise result
            if result is None:
                finished.set()
            return result

        options = {"expected_errors": (OSError,), "first_retry": 0.01, "longest_retry": 0.03}
        async with working(job, **options) as queue:
            queue.add("key")
            await finished.wait()

    asyncio.run(scenario())

    retries = [(record.args[-1], bool(record.exc_info)) for record in caplog.records]
    assert retries == [(0.01, False), (0.02, False), (0.03, False), (0.01, True)]


def test_a_resync_gives_way_to_an_edit_that_is_under_way():
    async def scenario():
        editing, finished = asyncio.Event(), asyncio.Queue()

        async def job(key):
            if key == "edit":
                editing.set()
                for _ in range(100):
                    await asyncio.sleep(0)
            finished.put_nowait(key)

        async with working(job) as queue:
            editor = asyncio.create_task(queue.work(Lane.EDIT))
            queue.add("edit", Lane.EDIT)
            await editing.wait()
            queue.add("resync", Lane.RESYNC)
            assert [await finished.get(), await finished.get()] == ["edit", "resync"]
            editor.cancel()

    asyncio.run(scenario())


def test_an_edit_overtakes_a_resync_that_has_stalled_and_runs_once():
    async def scenario():
        started, release = asyncio.Queue(), asyncio.Event()

        async def job(key):
            started.put_nowait(key)
            if key == "slow":
                await release.wait()

        async with working(job, workers=1) as queue:
            for key in ["slow", "edited", "last"]:
                queue.add(key, Lane.RESYNC)
            assert await started.get() == "slow"
            queue.add("edited", Lane.EDIT)
            queue.add("edited", Lane.RESYNC)
            assert queue.depths() == {Lane.EDIT: 1, Lane.RESYNC: 1}
            editor = asyncio.create_task(queue.work(Lane.EDIT))
            assert await started.get() == "edited"
            assert queue.longest_running()[0] == "slow"
            release.set()
            assert await started.get() == "last"
            editor.cancel()

    asyncio.run(scenario())
