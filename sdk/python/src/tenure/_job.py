"""What the function of a job or a step is given, and how that function is called."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import itertools
import logging
import threading
from collections.abc import Awaitable, Callable, Generator
from datetime import datetime
from typing import Generic, Protocol, TypeVar, cast

from . import api
from ._errors import Cancelled, error_of
from ._protocol import MAX_TEXT, JobFacts, Order, Send, StepFacts, failure_of, line
from ._values import Writes, duration

T = TypeVar("T")


class Pending(Generic[T]):
    """A write that is on its way. In a def function it has been stored already. In an async def one, await it to know that."""

    def __init__(self, reply: concurrent.futures.Future[Order]) -> None:
        self._reply = reply

    def __await__(self) -> Generator[object, None, T]:
        yield from asyncio.shield(asyncio.wrap_future(self._reply)).__await__()
        return self.result()

    def result(self) -> T:
        if not self._reply.done():
            raise RuntimeError("this is an async def function, so await the write")
        reply = self._reply.result()
        if "error" in reply:
            raise error_of(reply["error"])
        return cast(T, reply.get("value"))


class Task:
    """One call of the function of a job or a step. Only tell and ask may be called from another thread than the loop's."""

    def __init__(self, number: int, send: Send) -> None:
        self.number = number
        self.cancelled = threading.Event()
        self.reason: str | None = None
        self.writes = Writes()
        self._send = send
        self._loop_thread = threading.get_ident()
        self._requests = itertools.count(1)
        self._interruptible: asyncio.Task[object] | None = None
        self._lock = threading.Lock()
        self._replies: dict[int, concurrent.futures.Future[Order]] = {}
        self._is_over = False

    def tell(self, message_type: str, **fields: object) -> None:
        self._send(line(message_type, task=self.number, **fields))

    def ask(self, message_type: str, **fields: object) -> Pending[T]:
        request = next(self._requests)
        message = line(message_type, task=self.number, request=request, **fields)
        reply = concurrent.futures.Future[Order]()
        with self._lock:
            self._replies[request] = reply
            is_over = self._is_over
        if is_over:
            self.close()
        else:
            self._send(message)
        pending = Pending[T](reply)
        if threading.get_ident() != self._loop_thread:
            reply.result()
            if self.reason:
                raise Cancelled(self.reason)
            pending.result()
        return pending

    def hear(self, order: Order) -> None:
        if order["type"] == "cancel":
            self.cancel(order["reason"])
        with self._lock:
            reply = self._replies.pop(order.get("request", 0), None)
        if reply:
            reply.set_result(order)

    def cancel(self, reason: str) -> None:
        if self.reason:
            return
        self.reason = reason
        self.cancelled.set()
        if self._interruptible:
            self._interruptible.cancel()

    def close(self) -> None:
        """Fails the requests that no reply will come for."""
        with self._lock:
            self._is_over = True
            unanswered, self._replies = self._replies, {}
        for reply in unanswered.values():
            reply.set_result({"error": {"code": "wrong_state", "error": "the attempt is over"}})

    async def perform(
        self, function: Callable[[], object], slot: contextlib.AbstractAsyncContextManager[None] | None = None, has_result: bool = True
    ) -> None:
        """Calls the function, and reports what has come of that."""
        try:
            async with contextlib.AsyncExitStack() as held:
                if slot:
                    await self._interruptibly(held.enter_async_context(slot))
                result = function() if inspect.iscoroutinefunction(function) else await _in_thread(function)
                if inspect.isawaitable(result):
                    result = await self._interruptibly(result)
        except BaseException as error:
            self.tell("done", failure=failure_of(error))
        else:
            report_success(self, value=result if has_result else None, writes=self.writes.items)
        self.close()

    async def _interruptibly(self, work: Awaitable[object]) -> object:
        self._interruptible = asyncio.current_task()
        if self.reason and self._interruptible:
            self._interruptible.cancel()
        try:
            return await work
        finally:
            self._interruptible = None


class Teller(Protocol):
    def tell(self, message_type: str, **fields: object) -> None: ...


def report_success(task: Teller, **fields: object) -> None:
    try:
        task.tell("done", **fields)
    except (TypeError, ValueError, RecursionError) as error:
        # Another attempt would repeat the work, and fail alike.
        task.tell("done", failure={"text": f"the result cannot be stored: {error}", "permanent": True})


async def _in_thread(function: Callable[[], object]) -> object:
    """Unlike asyncio.to_thread, this has a thread for each call, and a function that is stuck does not keep the process from exiting."""
    outcome = concurrent.futures.Future[tuple[object, BaseException | None]]()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result((function(), None))
        except BaseException as error:
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error:
        raise error
    return result


class _LogHandler(logging.Handler):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task = task

    def emit(self, record: logging.LogRecord) -> None:
        levels = {logging.DEBUG: "debug", logging.INFO: "info", logging.WARNING: "warn"}
        try:
            self._task.tell("log", level=levels.get(record.levelno, "error"), text=self.format(record)[:MAX_TEXT])
        except Exception:
            self.handleError(record)


class Facts:
    """What is known of a job or a run."""

    def __init__(self, facts: JobFacts) -> None:
        self.id = facts["id"]
        """It is the same for every attempt, so use it as an idempotency key."""
        self.kind = facts["kind"]
        self.queue = facts["queue"]
        self.tenant = facts.get("tenant")
        self.batch = facts.get("batch")
        self.schedule = facts.get("schedule")
        self.labels = facts.get("labels", {})
        self.token = facts["token"]
        """The fencing token, which is larger than that of any earlier attempt."""
        self.scheduled_at = datetime.fromisoformat(facts["scheduled_at"])
        self.trace = {"traceparent": facts.get("traceparent", ""), "tracestate": facts.get("tracestate", "")}
        """The W3C trace context, as a carrier for opentelemetry.propagate.extract."""


class _Attempt:
    def __init__(self, task: Task, number: int) -> None:
        self._task = task
        self.attempt = number
        """It counts from 1."""
        self.on_success = task.writes
        """These writes commit with the success, or not at all."""
        self.cancelled = task.cancelled
        """It is set when the function is to stop. An async def function is also cancelled."""

    @property
    def cancel_reason(self) -> str | None:
        """It is "cancelled", "timeout", "stopping" or "lost"."""
        return self._task.reason

    @functools.cached_property
    def log(self) -> logging.Logger:
        """It writes to the job's own log."""
        logger = logging.Logger("tenure.job", logging.INFO)
        logger.addHandler(_LogHandler(self._task))
        return logger

    def emit(self, chunk: object) -> Pending[None]:
        """Adds a chunk of up to 64 KiB to the stream."""
        return self._task.ask("emit", value=chunk)


class Job(Facts, _Attempt):
    """One attempt at a job. In a def function, its writes raise Cancelled once that function is to stop."""

    def __init__(self, task: Task, facts: JobFacts) -> None:
        Facts.__init__(self, facts)
        _Attempt.__init__(self, task, facts["attempt"])
        self.last_progress = facts.get("progress")
        """What an earlier attempt has saved."""
        self.ended_batch = facts.get("ended_batch")
        """The batch whose follow-up this job is."""

    def progress(self, value: object) -> Pending[None]:
        """Stores up to 64 KiB, for people to watch and for later attempts to read."""
        return self._task.ask("commit", value=value)

    def commit(self, writes: Writes, progress: object = None) -> Pending[None]:
        """Commits now, under the fence. The writes stay even if the attempt then fails."""
        fields = {} if progress is None else {"value": progress}
        return self._task.ask("commit", writes=writes.items, **fields)

    def label(self, name: str, value: str) -> Pending[None]:
        """Adds a label to find the job by."""
        self.labels[name] = value
        return self._task.ask("label", name=name, text=value)

    def finish_later(self, within: api.Duration) -> Pending[str]:
        """Returns a token for Client.finish. Once the handler has returned, the job waits for that, and holds no slot."""
        return self._task.ask("finish_later", wait=duration(within))


class Step(_Attempt):
    """One attempt at a step, or at an undo."""

    def __init__(self, task: Task, facts: StepFacts, token: int) -> None:
        super().__init__(task, facts["attempt"])
        self.id = facts["id"]
        """It is the same for every attempt at this step of this run, so use it as an idempotency key."""
        self.token = token
