"""A remote worker of the fault run. It shares the kinds "pay" and "order" with the nodes, whose code in package load says what they do."""

import base64
import contextlib
import json
import os
import random
import sys
import time

import tenure

app = tenure.App()
STEP_POLICY: tenure.api.PolicyOptions = {"max_attempts": 1000, "backoff": 0.02, "max_backoff": 0.1}


def report(kind: str, name: str, token: int, step_id: str = "") -> None:
    os.write(1, json.dumps({"process": sys.argv[1], "kind": kind, "name": name, "id": step_id, "numbers": [token]}).encode() + b"\n")


def record(writes: tenure.Writes, topic: str, name: str) -> None:
    writes.publish(topic, "x", id=name, data_base64=base64.b64encode(name.encode()).decode())


@app.job("pay", max_attempts=3, backoff=0.1)
def pay(job: tenure.Job, millis: int) -> None:
    report("handles", f"queues/{job.queue}/jobs/{job.id}", job.token)
    name = f"{job.queue}:{job.id}:{job.token}"
    time.sleep(millis / 1000)
    if millis % 2 == 0:
        mark = tenure.Writes()
        record(mark, "marks", name)
        with contextlib.suppress(tenure.Error, tenure.Cancelled):
            job.commit(mark)
    record(job.on_success, "ledger", name)
    record(job.on_success, "events", name)
    if random.randrange(8) == 0:
        raise RuntimeError("failing on purpose")


@app.workflow("order")
async def order(run: tenure.Run, fails: bool) -> None:
    def effect(name: str, step: tenure.Step) -> None:
        report("steps", f"jobs/{run.queue}/{run.id}/~steps/{name}", step.token, step.id)
        time.sleep(random.uniform(0, 0.08))
        record(step.on_success, "effects", f"{run.id}:{name}:{step.token}")
        if random.randrange(8) == 0:
            raise RuntimeError("failing on purpose")

    async def receive(name: str) -> None:
        with contextlib.suppress(tenure.StepTimeout):
            await run.receive(name, "approval", timeout=0.2)

    run.undo("release", lambda step: effect("release", step), **STEP_POLICY)
    await run.step("reserve", lambda step: effect("reserve", step), **STEP_POLICY)
    await receive("first")
    run.undo_job("recall", "part", False)
    await run.call("child", "part", False, id=f"{run.id}+only")
    await receive("second")
    await run.sleep("rest", 0.05)
    await run.call_batch("children", [tenure.new_job("part", False, id=f"{run.id}+{i}") for i in (1, 2)])
    await run.step("ship", lambda step: effect("ship", step), **STEP_POLICY)
    if fails:
        raise tenure.Permanent("failing on purpose")


app.run(capacity=6, grace=0.2, name=sys.argv[1])
