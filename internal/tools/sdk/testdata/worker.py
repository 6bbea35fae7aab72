"""The kinds of the conformance suite. worker.ts has the same."""

import asyncio
import base64
import ctypes
import multiprocessing
import os
import sys
import time
from pathlib import Path

import tenure

app = tenure.App()


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


@app.job("echo")
async def echo(job, args):
    return args


@app.job("facts")
def facts(job, args):
    job.log.warning("width is %d", 7)
    job.label("order", "1234")
    job.progress({"done": 0.5})
    job.emit("one")
    job.emit({"two": 2})
    return [job.id, job.kind, job.queue, job.tenant, job.labels, job.attempt, job.token > 0, job.trace["traceparent"][:35]]


@app.job("steer", backoff=0.01, max_attempts=4)
async def steer(job, script):
    calls = job.last_progress or 0
    await job.progress(calls + 1)
    match script[calls]:
        case "fail":
            raise ValueError("it broke")
        case "permanent":
            raise tenure.Permanent("no such card")
        case "hour":
            raise tenure.RetryAfter(3600, "rate limited")
        case "snooze":
            raise tenure.Snooze(0.01)
        case "exit":
            sys.exit("it left")
    return job.attempt


@app.job("hold")
def hold(job, args):
    say("holding", job.id, job.token)
    while not Path(job.id).exists():
        if not args.get("deaf") and job.cancelled.wait(0.01):
            say("stopped", job.id, job.cancel_reason)
            raise tenure.Cancelled
        time.sleep(0.01)
    job.on_success.enqueue("echo", job.token, queue=job.queue, id=f"after-{job.id}-{job.token}")
    say("returning", job.id, job.token)
    return job.token


@app.job("await")
async def await_cancel(job, args):
    say("holding", job.id, job.token)
    try:
        await asyncio.Event().wait()
    finally:
        say("stopped", job.id, job.cancel_reason)


@app.job("stage", max_attempts=1)
def stage(job, args):
    now = tenure.Writes()
    now.enqueue("echo", queue=job.queue, id=f"{job.id}-now")
    job.commit(now)
    job.on_success.enqueue("echo", 1, **{"queue": job.queue, "id": f"{job.id}-next", **args.get("options", {})})
    job.on_success.publish(job.queue, "staged", {"by": job.id}, id=job.id)
    job.on_success.signal(f"{job.id}-run", "approved", True, queue=job.queue, start=tenure.new_job("trip", 1))
    if args.get("fail"):
        raise ValueError("it broke")


@app.job("later")
def later(job, args):
    say("token", job.id, job.finish_later(60).result())


@app.job("block")
def block(job, seconds):
    ctypes.PyDLL(None).sleep(seconds)  # which keeps the GIL
    return job.attempt


@app.job("make")
def make(job, what):
    return {"nan": float("nan"), "set": {1}}[what] if isinstance(what, str) else "x" * what


@app.job("count")
def count(job, n):
    return n + 1


@app.job("note")
def note(job, text):
    say("note", text)


@app.workflow("trip")
async def trip(run, args):
    def charge(step):
        say("charging", run.id, len(step.id))
        step.log.info("charged")
        return args

    charged = await run.step("charge", charge)
    await run.sleep("pause", 0.01)
    approved = await run.receive("approval", "approved", timeout=86400)
    try:
        await run.receive("afterthought", "more", timeout=0)
    except tenure.StepTimeout:
        return {"charge": charged, "approved": approved}


@app.workflow("parallel")
async def parallel(run, args):
    meeting = asyncio.Barrier(2)

    async def flaky(step):
        if step.attempt < 3:
            raise ValueError("not yet")
        return step.attempt

    async def chain():
        await asyncio.gather(run.step("left", lambda _: meeting.wait()), run.step("right", lambda _: meeting.wait()))
        await run.step("tell", lambda step: step.on_success.signal(run.id, "go", "went", queue=run.queue))
        return await run.step("flaky", flaky, backoff=0.01)

    return await asyncio.gather(run.receive("wait", "go"), chain())


@app.workflow("race")
async def race(run, args):
    slow = asyncio.create_task(run.receive("slow", "slow"))
    fast = asyncio.create_task(run.receive("fast", "fast"))
    never = asyncio.create_task(run.sleep("never", 86400))
    first, _ = await asyncio.wait([slow, fast, never], return_when=asyncio.FIRST_COMPLETED)
    await slow
    await run.sleep("replay", 0.01)
    return first.pop().result()


@app.workflow("saga")
async def saga(run, how):
    def ship(step):
        raise tenure.Permanent("no stock")

    run.undo_job("refund", "note", f"{run.id} refund", queue=run.queue)
    amount = await run.step("charge", lambda step: 5)
    run.undo("release", lambda step: say("note", run.id, "release", amount))
    await run.step("reserve", lambda step: None)
    await (run.step("ship", ship) if how == "fail" else run.receive("wait", "go"))


@app.workflow("swallow")
async def swallow(run, args):
    for i in range(3):
        try:
            return await run.receive(f"wait {i}", "go")
        except BaseException:
            try:
                await run.step(f"wrong {i}", lambda step: say("swallowed"))
            except BaseException:
                continue
    return "swallowed"


@app.workflow("cart")
async def cart(run, total):
    run.set_state(total)
    asked = await run.select("listen", "add", "close")
    if asked.signal == "close":
        return total
    if asked.data < 0:
        await asked.refuse("refuse", "it is negative")
        return tenure.Continue(total)
    await run.step("tell", lambda step: step.emit(asked.data).result())
    run.set_state(total + asked.data)
    await asked.answer("answer", total + asked.data)
    return tenure.Continue(total + asked.data)


@app.workflow("family")
async def family(run, queue):
    run.label("family", run.id)
    job = await run.call("job", "count", 1, queue=queue)
    child = await run.call("run", "parallel", queue=queue)
    batch = await run.call_batch("batch", [tenure.new_job("count", i, queue=queue) for i in range(40)])
    try:
        await run.call_batch("bad", [tenure.new_job("steer", [how], queue=queue) for how in ("permanent", "ok")])
    except tenure.StepError as error:
        return [job, child, batch["succeeded"], error.batch["failed"]]


@app.workflow("large")
async def large(run, text):
    doubled = await run.step("double", lambda step: text + text)
    await run.sleep("replay", 0.01)
    return doubled


@app.workflow("mistake", backoff=3600)
async def mistake(run, how):
    if how == "nested":
        await run.step("outer", lambda step: run.sleep("inner", 1), max_attempts=1)
    if how == "twice":
        await run.sleep("same", 0)
        await run.sleep("same", 0)
    raise KeyError("a bug")


@app.job("verify")
def verify(job, call):
    try:
        deliveries = tenure.verify_webhook(call["secret"], call["headers"], base64.b64decode(call["body"]))
    except tenure.BadSignature:
        return "bad"
    return [[d.id, d.type, d.topic, d.ordering_key, d.payload.decode()] for d in deliveries]


@app.job("client", max_attempts=1)
async def client(job, args):
    def outcome(call):
        try:
            return call()
        except tenure.codes.NotFound as error:
            return error.code
        except (tenure.JobFailed, tenure.Refused, TimeoutError) as error:
            return type(error).__name__

    def blocking():
        with tenure.Client(args["server"], args["key"]) as c:
            start = {"queue": job.queue, "start": tenure.new_job("cart", 0)}
            seen = [c.enqueue("echo", 2**63 - 1, queue=job.queue, labels={"by": job.id})]
            seen = [seen[0].outcome, c.wait(seen[0])]
            seen += [c.ask(job.id + "-cart", "add", n, **start) for n in (2, 3)]
            seen += [outcome(lambda: c.ask(job.id + "-cart", "add", -1, **start)), c.state(job.id + "-cart", job.queue)]
            c.signal(job.id + "-cart", "close", queue=job.queue)
            seen += [c.wait(job.id + "-cart", job.queue), [chunk["value"] for chunk in c.tail(job.id + "-cart", job.queue)]]
            delayed = c.enqueue("echo", queue=job.queue, delay=3600)
            seen += [outcome(lambda: c.wait(delayed, timeout=0.05))]
            c.cancel(delayed)
            seen += [outcome(lambda: c.wait(delayed)), outcome(lambda: c.get("nobody"))]
            return seen

    seen = await asyncio.to_thread(blocking)
    async with tenure.AsyncClient(args["server"], args["key"]) as c:
        await c.publish(job.id, "paid", {"n": 1})
        return [*seen, [chunk["value"] async for chunk in c.tail(await c.enqueue("facts", queue=job.queue))]]


@app.job("fork")
def fork(job, args):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    child.start()
    child.terminate()
    child.join()
    return child.exitcode


@app.workflow("untidy")
async def untidy(run, args):
    run.undo("undo", lambda step: object())
    await run.step("do", lambda step: None)
    raise tenure.Permanent("no")


app.run(capacity=int(sys.argv[2]), queues=sys.argv[1], grace=sys.argv[3], name=sys.argv[1])
