"""The benchmark's worker in Python. It says "ready", starts at a line of input, and says "done" after so many jobs."""

import itertools
import sys

import tenure

app = tenure.App()
jobs = int(sys.argv[1])
handled = itertools.count(1)


@app.job(sys.argv[2])
async def handle(job: tenure.Job, args: object) -> None:
    if next(handled) == jobs:
        print("done", flush=True)


@app.workflow("counting")
async def counting(run: tenure.Run, steps: int) -> int:
    count = 0

    async def add(step: tenure.Step) -> int:
        return count + 1

    for i in range(steps):
        count = await run.step(str(i), add)
    return count


print("ready", flush=True)
input()
app.run(capacity=100)
