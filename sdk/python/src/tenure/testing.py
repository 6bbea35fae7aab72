"""Runs a handler or a workflow in a unit test, with no server.

The function is called through the same code as in a worker. Nothing is stored and no time passes: a step is retried at once, and
a sleep is over at once. A workflow's function is called only once, so its replay is not tested.
"""

import asyncio
import contextvars
import itertools
import json
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, TypedDict, cast

from . import api
from ._app import App
from ._process import run_loop
from ._protocol import Failure, JobFacts, Order, StepFacts
from ._session import Session
from ._slots import Slots
from ._values import A, Kind, R, encode, name_of

__all__ = ["Outcome", "run_job", "run_workflow"]

DEFAULT_ATTEMPTS = 20
# A step that snoozes, or a child that continues, is left waiting after this many calls.
MOST_CALLS = 1000


@dataclass
class Outcome:
    """What has come of one attempt at a job, or of a whole run."""

    state: Literal["succeeded", "failed", "retried", "snoozed", "waiting", "continued"] = "succeeded"
    """It is "failed" only for good. A run is "waiting" if it needs a signal that it was not given."""
    result: api.Json = None
    error: str = ""
    progress: api.Json = None
    """The last progress of a job, or state of a run."""
    labels: dict[str, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)
    chunks: list[api.Json] = field(default_factory=list)
    writes: list[api.Write] = field(default_factory=list)
    """Those that would have been committed."""
    steps: list[str] = field(default_factory=list)
    """Their names, and then those of the undos that have run."""
    answers: dict[str, api.Json] = field(default_factory=dict)
    """By the name of the step that has answered."""


def run_job(app: App, kind: Kind[A, R] | str, args: A | None = None, attempt: int = 1, progress: api.Json = None) -> Outcome:
    """Makes one attempt at a job. progress is what an earlier attempt has saved."""

    async def run() -> Outcome:
        gateway = _Gateway(app, {}, [])
        return gateway.conclude(await gateway.start(name_of(kind), _copy(args), attempt, progress))

    return _run_apart(run())


def run_workflow(
    app: App,
    kind: Kind[A, R] | str,
    args: A | None = None,
    signals: Iterable[tuple[str, object]] = (),
    results: Mapping[str, object] | None = None,
) -> Outcome:
    """Takes a run as far as it goes. signals is its inbox, as names with payloads, and a wait for any other times out.

    results stands in for steps and children, by the names of the steps. An exception there fails the step. Any other child must be
    one of the app's kinds.
    """

    async def run() -> Outcome:
        gateway = _Gateway(app, results or {}, list(signals))
        return gateway.conclude(await gateway.start(name_of(kind), _copy(args)))

    return _run_apart(run())


def _run_apart(main: Coroutine[object, None, Outcome]) -> Outcome:
    """Uses a thread, since the test may have an event loop of its own."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, run_loop, main).result()


def _copy(value: object) -> api.Json:
    return cast(api.Json, json.loads(encode(value)))


class _Message(TypedDict, total=False):
    type: str
    task: int
    request: int
    name: str
    text: str
    value: api.Json
    writes: list[api.Write]
    failure: Failure
    policy: api.Policy
    signals: list[str]
    wait: str | None
    job: api.NewJob
    jobs: list[api.NewJob]
    seen: int


class _Gateway:
    def __init__(self, app: App, results: Mapping[str, object], signals: list[tuple[str, object]]) -> None:
        self.app = app
        self.results = results
        self.signals = signals
        self.outcome = Outcome()
        self.numbers = itertools.count(1)
        self.inboxes = defaultdict[int, asyncio.Queue[_Message]](asyncio.Queue)
        loop = asyncio.get_running_loop()

        def send(line: bytes) -> None:
            message: _Message = json.loads(line)
            loop.call_soon_threadsafe(lambda: self.inboxes[message["task"]].put_nowait(message))

        self.session = Session(app.handlers, send, Slots(1))

    def conclude(self, last: _Message) -> Outcome:
        failure = last.get("failure")
        self.outcome.result = last.get("value")
        if last["type"] == "idle":
            self.outcome.state = "waiting"
        elif "continue" in last:
            self.outcome.state = "continued"
        elif failure:
            self.outcome.error = failure["text"]
            self.outcome.state = "failed" if _is_final(failure) else "snoozed" if "snooze" in failure else "retried"
        return self.outcome

    async def start(self, kind: str, args: api.Json, attempt: int = 1, progress: api.Json = None) -> _Message:
        if kind not in self.app.handlers.jobs and kind not in self.app.handlers.workflows:
            raise LookupError(f"the app has no kind {kind!r}: if a step calls it, give that step's result in results")
        now = datetime.now(UTC).isoformat()
        job = JobFacts(id="test", kind=kind, queue="default", attempt=attempt, token=attempt, scheduled_at=now, progress=progress)
        if kind in self.app.handlers.jobs:
            return await self.perform({"type": "start_job", "job": job, "value": args})
        return await self.converse({"type": "start_run", "task": next(self.numbers), "job": job, "value": args})

    async def perform(self, start: Order) -> _Message:
        task = next(self.numbers)
        self.session.hear({**start, "task": task})
        while (message := await self.inboxes[task].get())["type"] != "done":
            self.note(message)
            if "request" in message:
                token = "test-token" if message["type"] == "finish_later" else None
                self.session.hear({"type": "reply", "task": task, "request": message["request"], "value": token})
        self.outcome.writes += message.get("writes", [])
        return message

    def note(self, message: _Message) -> None:
        self.outcome.writes += message.get("writes", [])
        match message["type"]:
            case "log":
                self.outcome.log.append(message["text"])
            case "label":
                self.outcome.labels[message["name"]] = message["text"]
            case "emit":
                self.outcome.chunks.append(message["value"])
            case "commit" | "state" if "value" in message:
                self.outcome.progress = message["value"]

    async def converse(self, start: Order) -> _Message:
        run = start["task"]
        undos: list[_Message] = []
        names = set[str]()
        replies = 0
        is_waiting = False
        self.session.hear(start)
        while (message := await self.inboxes[run].get())["type"] != "done":
            self.note(message)
            if is_waiting and message.get("seen") == replies:
                break
            if "request" not in message:
                continue
            if message["name"] in names:
                raise AssertionError(f"the run has two steps of the name {message['name']!r}")
            names.add(message["name"])
            if message["type"] == "undo":
                undos.append(message)
            elif (reply := await self.take(run, message)) is None:
                is_waiting = True
            else:
                replies += 1
                self.session.hear({**reply, "type": "reply", "task": run, "request": message["request"]})
        if _is_final(message.get("failure", {})):
            for undo in reversed(undos):
                await self.take(run, undo)
        self.session.hear({"type": "forget", "task": run})
        return message

    async def take(self, run: int, step: _Message) -> Order | None:
        """Returns a step's outcome, or None if it has to wait."""
        self.outcome.steps.append(step["name"])
        if step["name"] in self.results:
            result = self.results[step["name"]]
            return {"failure": {"text": str(result)}} if isinstance(result, Exception) else {"value": _copy(result)}
        match step["type"]:
            case "receive":
                return self.receive(step)
            case "answer":
                self.outcome.answers[step["name"]] = step["failure"]["text"] if "failure" in step else step["value"]
            case "call_batch":
                return await self.call_batch(step["jobs"])
            case "step" | "call" | "undo":
                return await self.retry(run, step)
        return {}

    def receive(self, step: _Message) -> Order | None:
        for signal in self.signals:
            if signal[0] in step["signals"]:
                self.signals.remove(signal)
                return {"signal": signal[0], "value": _copy(signal[1])}
        return {"failure": {"text": "no signal came in time", "timed_out": True}} if step["wait"] else None

    async def retry(self, run: int, step: _Message) -> Order | None:
        job = step.get("job")
        args = job.get("args") if job else None
        attempt = 1
        for _ in range(MOST_CALLS):
            if job:
                last = await self.start(job["kind"], args, attempt)
            else:
                facts = StepFacts(run=run, id=step["name"], attempt=attempt)
                last = await self.perform({"type": "start_step", "request": step["request"], "step": facts})
            failure = last.get("failure")
            if "continue" in last:
                args = last["value"]
            elif not failure:
                return None if last["type"] == "idle" else {"value": last["value"]}
            elif "snooze" in failure:
                continue
            elif _is_final(failure) or attempt >= self.max_attempts(step):
                return {"failure": {"text": failure["text"]}}
            else:
                attempt += 1
        return None

    def max_attempts(self, step: _Message) -> int:
        if "job" not in step:
            return step["policy"].get("max_attempts", DEFAULT_ATTEMPTS)
        kind = next(kind for kind in self.app.handlers.kinds if kind["name"] == step["job"]["kind"])
        return step["job"].get("max_attempts", kind.get("max_attempts", DEFAULT_ATTEMPTS))

    async def call_batch(self, jobs: list[api.NewJob]) -> Order:
        failed = sum(["value" not in (await self.retry(0, {"job": job}) or {}) for job in jobs])
        state = "failed" if failed else "succeeded"
        counts = {
            "total": len(jobs),
            "succeeded": len(jobs) - failed,
            "failed": failed,
            "unfinished": 0,
            "cancelled": 0,
            "expired": 0,
        }
        reply: Order = {"value": {"queue": "default", "name": "test", "incarnation": 1, "state": state, **counts}}
        if failed:
            reply["failure"] = {"text": f"{failed} of its jobs have failed"}
        return reply


def _is_final(failure: Failure) -> bool:
    return "permanent" in failure or "step" in failure
