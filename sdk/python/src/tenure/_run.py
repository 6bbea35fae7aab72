"""What a workflow's function is given. The gateway records, replays and retries the steps: this only asks for them."""

import asyncio
import contextvars
import itertools
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar, Unpack, cast, overload

from . import api
from ._errors import StepError, StepTimeout
from ._job import Facts, Step, Task, report_success
from ._protocol import JobFacts, Order, Send, failure_of, line
from ._values import A, Kind, R, Signal, duration, instant, name_of, new_job, wire_options

T = TypeVar("T")

LONG_AT = 100
# The function has come to rest once it has asked for nothing in this many passes of the event loop. Each gather that an
# outcome goes through takes two.
PASSES_TO_REST = 20
# Once an attempt is over, this many more steps raise CancelledError, for the sake of "finally". A loop that swallows that is
# then left waiting.
LAST_WORDS = 10

current_step: contextvars.ContextVar[Task | None] = contextvars.ContextVar("tenure.step", default=None)


@dataclass(frozen=True)
class Continue:
    """Return it from a workflow to start the run afresh with these arguments. Its state, its stream and its signals stay."""

    args: object = None


class Turn:
    """One call of a workflow's function."""

    def __init__(self, number: int, send: Send, facts: JobFacts) -> None:
        self.number = number
        self.facts = facts
        self.asked = 0
        self.functions: dict[int, Callable[[Step], object]] = {}
        self.undos = set[int]()
        """The requests whose functions' results are of no use."""
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._requests = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Order]] = {}
        self._seen = 0
        self._passes_left = 0
        self._main: asyncio.Task[object] | None = None
        self._last_words: int | None = None

    def tell(self, message_type: str, **fields: object) -> None:
        if self._last_words is None:
            self._send(line(message_type, task=self.number, **fields))
            self._loop.call_soon_threadsafe(self._stir)

    def request(self, message_type: str, name: str, function: Callable[[Step], object] | None = None, **fields: object) -> int:
        if current_step.get():
            raise RuntimeError(f"step {name!r} is inside another step, which does not run again once it is recorded; move it out")
        request = next(self._requests)
        self.asked += 1
        if function:
            self.functions[request] = function
        self.tell(message_type, request=request, name=name, **fields)
        return request

    async def take(self, message_type: str, name: str, function: Callable[[Step], object] | None = None, **fields: object) -> Order:
        """Returns a step's outcome. It never returns for a step that has to wait."""
        reply = self._loop.create_future()
        if self._last_words is None:
            self._replies[self.request(message_type, name, function, **fields)] = reply
        elif self._last_words > 0:
            self._last_words -= 1
            reply.cancel()
        order: Order = await reply
        if failure := order.get("failure"):
            error = StepTimeout if failure.get("timed_out") else StepError
            raise error(name, failure["text"], cast(api.Batch | None, order.get("value")))
        return order

    def hear(self, order: Order) -> None:
        self._seen += 1
        reply = self._replies.pop(order["request"])
        if not reply.done():
            reply.set_result(order)
        self._stir()

    def _stir(self) -> None:
        if not self._passes_left:
            self._loop.call_soon(self._settle)
        self._passes_left = PASSES_TO_REST

    def _settle(self) -> None:
        self._passes_left -= 1
        if self._passes_left:
            self._loop.call_soon(self._settle)
        elif self._main:
            self._send(line("idle", task=self.number, seen=self._seen))

    def forget(self) -> None:
        """Unwinds the function. Nothing that it does from here on is recorded."""
        self._last_words = LAST_WORDS
        self._send = lambda _: None
        if self._main:
            self._main.cancel()
        for reply in self._replies.values():
            reply.cancel()

    async def perform(self, function: Callable[["Run"], Awaitable[object]]) -> None:
        if self._last_words is not None:
            return
        self._main = asyncio.current_task()
        try:
            result = await function(Run(self))
        except BaseException as error:
            self.tell("done", failure=failure_of(error))
        else:
            if isinstance(result, Continue):
                report_success(self, **{"continue": True, "value": result.args})
            else:
                report_success(self, value=result)
        self._main = None


class Received(Generic[A, R]):
    """A signal or a question that a run has received."""

    def __init__(self, turn: Turn, step: str, order: Order) -> None:
        self.signal = order["signal"]
        self.data = cast(A, order.get("value"))
        self._turn = turn
        self._step = step

    async def answer(self, name: str, value: R) -> None:
        """A step that answers the question."""
        await self._turn.take("answer", name, question=self._step, value=value)

    async def refuse(self, name: str, reason: str) -> None:
        """A step that has the sender get Refused."""
        await self._turn.take("answer", name, question=self._step, failure={"text": reason})


class Run(Facts):
    """One call of a workflow's function.

    The function is called from the top after each wait, and a step that is recorded returns what it returned before. So whatever
    has an effect, can differ between calls or must be awaited goes inside a step. Each step has a name of its own. To run steps
    side by side, use asyncio.gather.
    """

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn.facts)
        self.version = turn.facts.get("version", 0)
        """The version of the workflow under which the run began."""
        self._turn = turn

    @property
    def is_long(self) -> bool:
        """Whether the function has come to 100 steps. A loop should then return Continue."""
        return self._turn.asked >= LONG_AT

    @overload
    async def step(self, name: str, function: Callable[[Step], Awaitable[T]], **policy: Unpack[api.PolicyOptions]) -> T: ...

    @overload
    async def step(self, name: str, function: Callable[[Step], T], **policy: Unpack[api.PolicyOptions]) -> T: ...

    async def step(self, name: str, function: Callable[[Step], object], **policy: Unpack[api.PolicyOptions]) -> object:
        """Runs a function, with retries, unless its result is recorded. That result has been through JSON even the first time."""
        return (await self._turn.take("step", name, function, policy=wire_options(policy))).get("value")

    async def sleep(self, name: str, wait: api.Duration | datetime) -> None:
        """Waits for a time, or until one. The run holds no slot meanwhile."""
        if isinstance(wait, datetime):
            await self._turn.take("sleep", name, until=instant(wait))
        else:
            await self._turn.take("sleep", name, wait=duration(wait))

    async def receive(self, name: str, signal: Signal[A, R] | str, timeout: api.Duration | None = None) -> A:
        """Waits for a signal, and returns its payload. Raises StepTimeout if none comes in time."""
        return (await self.select(name, signal, timeout=timeout)).data

    async def select(self, name: str, *signals: Signal[A, R] | str, timeout: api.Duration | None = None) -> Received[A, R]:
        """Waits for the first of some signals or questions. The others stay in the inbox."""
        wait = None if timeout is None else duration(timeout)
        order = await self._turn.take("receive", name, signals=[name_of(signal) for signal in signals], wait=wait)
        return Received(self._turn, name, order)

    async def call(self, name: str, kind: Kind[A, R] | str, args: A | None = None, **options: Unpack[api.JobOptions]) -> R:
        """Enqueues a job or a workflow of any language, once, and waits for its result."""
        return cast(R, (await self._turn.take("call", name, job=new_job(kind, args, **options))).get("value"))

    async def call_batch(self, name: str, jobs: Iterable[api.NewJob]) -> api.Batch:
        """Enqueues jobs from new_job as a batch, and waits for it. If any has not succeeded, the StepError has the batch."""
        return cast(api.Batch, (await self._turn.take("call_batch", name, jobs=list(jobs)))["value"])

    def undo_job(self, name: str, kind: Kind[A, R] | str, args: A | None = None, **options: Unpack[api.JobOptions]) -> None:
        """Registers a job that runs if the run fails, expires or is cancelled. Call it before the step that it undoes."""
        self._turn.request("undo", name, job=new_job(kind, args, **options))

    def undo(self, name: str, function: Callable[[Step], object], **policy: Unpack[api.PolicyOptions]) -> None:
        """Is undo_job for a function. If a deploy hides that, the run is blocked until another shows it again."""
        self._turn.undos.add(self._turn.request("undo", name, function, policy=wire_options(policy)))

    def set_state(self, state: object) -> None:
        """Publishes a value of up to 64 KiB, which is saved with the next step."""
        (current_step.get() or self._turn).tell("state", value=state)

    def label(self, name: str, value: str) -> None:
        """Adds a label to find the run by."""
        self.labels[name] = value
        (current_step.get() or self._turn).tell("label", name=name, text=value)
