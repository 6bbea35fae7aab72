import asyncio
import contextlib
import pickle
from datetime import UTC, datetime, timedelta

import pytest

import tenure
from tenure.testing import run_job, run_workflow

app = tenure.App()


@app.job("resize")
def resize(job, width):
    job.log.info("width is %d", width)
    job.progress(0.5)
    job.on_success.publish("images", "resized", {"width": width})
    if width < 0:
        raise tenure.Permanent("the width is negative")
    if width == 0:
        raise tenure.Snooze(1)
    return 10 // (width - 1)


@app.workflow("trip")
async def trip(run, width):
    def flaky(step):
        return 1 // (step.attempt - 1)

    run.undo("refund", lambda step: step.log.info("refunded"))
    charge, size = await asyncio.gather(run.step("charge", flaky), run.call("photo", "resize", width))
    await run.sleep("cool off", timedelta(days=14))
    run.set_state("asking")
    asked = await run.select("approval", "approve")
    await asked.answer("thank", "thanks")
    with pytest.raises(tenure.StepTimeout):
        await run.receive("tip", "tip", timeout=60)
    batch = await run.call_batch("album", [tenure.new_job("resize", 2)] * 3)
    return [charge, size, asked.data, batch["succeeded"]]


def test_a_job_shows_what_it_has_done():
    outcome = run_job(app, "resize", 3)
    assert (outcome.state, outcome.result, outcome.progress, outcome.log) == ("succeeded", 5, 0.5, ["width is 3"])
    assert outcome.writes == [{"publish": {"topic": "images", "type": "resized", "data": {"width": 3}}}]


@pytest.mark.parametrize(("width", "state"), [(-1, "failed"), (0, "snoozed"), (1, "retried")])
def test_a_job_that_does_not_succeed_commits_nothing(width, state):
    outcome = run_job(app, "resize", width)
    assert (outcome.state, outcome.writes) == (state, [])


def test_a_run_goes_to_its_end():
    outcome = run_workflow(app, "trip", 3, signals=[("approve", True)])
    assert (outcome.state, outcome.result, outcome.answers) == ("succeeded", [1, 5, True, 3], {"thank": "thanks"})


def test_a_run_waits_for_a_signal_that_it_lacks():
    outcome = run_workflow(app, "trip", 3)
    assert (outcome.state, outcome.progress) == ("waiting", "asking")


def test_a_run_that_fails_is_undone():
    outcome = run_workflow(app, "trip", 3, results={"charge": ValueError("declined"), "photo": 1})
    assert (outcome.state, outcome.steps[-1], outcome.log) == ("failed", "refund", ["refunded"])
    assert outcome.error.startswith("StepError: step 'charge': declined")


def test_options_are_spelled_as_the_api_has_them():
    at = datetime(2027, 1, 4, tzinfo=UTC)
    job = tenure.new_job("a", delay=timedelta(minutes=1), timeout=0.5, backoff="2h", expires=at, priority=3)
    assert job == {"kind": "a", "in": "60.000000s", "timeout": "0.500000s", "backoff": "2h", "expires": at.isoformat(), "priority": 3}
    with pytest.raises(ValueError, match="no zone"):
        tenure.new_job("a", at=at.replace(tzinfo=None))


def test_an_error_can_cross_processes():
    error = pickle.loads(pickle.dumps(tenure.codes.NotFound({"code": "not_found", "error": "no such job"})))
    assert (type(error), str(error)) == (tenure.codes.NotFound, "no such job")


@app.workflow("countdown")
async def countdown(run, left):
    return tenure.Continue(left - 1) if left else "end"


@app.job("once", max_attempts=1)
def once(job, args):
    job.log.info("called")
    raise ValueError("no")


@app.workflow("family")
async def family(run, args):
    snoozes = iter(range(30))

    def poll(step):
        if next(snoozes) < 29:
            raise tenure.Snooze(1)

    run.undo("close", lambda step: object())
    await run.step("poll", poll)
    run.set_state(await run.call("count", "countdown", 2))
    await run.call("fail", "once")


def test_children_and_snoozes_fare_as_on_a_server():
    outcome = run_workflow(app, "family")
    assert (outcome.state, outcome.progress, outcome.log) == ("failed", "end", ["called"])


@app.workflow("stubborn")
async def stubborn(run, args):
    for i in range(13):  # one more than all the cancellations that come
        with contextlib.suppress(BaseException):
            await run.receive(f"wait {i}", "go")


def test_a_run_that_swallows_its_wait_hangs_nothing_even_in_an_async_test():
    async def test():
        return run_workflow(app, "stubborn").state

    assert asyncio.run(test()) == "waiting"


@app.job("group")
async def group(job, args):
    raise ExceptionGroup("several", [KeyError("sku")])


def test_a_group_of_exceptions_is_known_by_its_first():
    assert run_job(app, "group").error.startswith("KeyError: 'sku'")
