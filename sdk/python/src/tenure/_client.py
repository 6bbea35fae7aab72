"""The API, for whoever enqueues jobs and talks to them."""

import asyncio
import functools
import json
import random
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, cast

import httpx

from . import api
from ._errors import Error, JobFailed, Refused, Unanswered, error_of
from ._values import A, Address, Kind, R, Signal, duration, encode, name_of, new_event, new_id, new_job, new_signal, wire_options

P = ParamSpec("P")
T = TypeVar("T")

PASSING_CODES = ("unavailable", "unknown_outcome", "busy")
OUTCOMES = ("succeeded", "failed", "cancelled", "expired", "corrupt")
POLL_SECONDS = 20.0
TIMEOUT = httpx.Timeout(POLL_SECONDS + 20, connect=5)


@dataclass(frozen=True)
class Receipt(Generic[R]):
    """Refers to a job. Its outcome is "stored", "duplicate" or "replaced"."""

    id: str
    queue: str
    outcome: str


def _refer(job: Receipt[R] | str, queue: str | None) -> dict[str, object]:
    return {"id": job, "queue": queue} if isinstance(job, str) else {"id": job.id, "queue": job.queue}


class _Operations:
    """Each operation once, for both clients."""

    def __init__(self, server: str | None, key: str | None, patience: float, headers: Callable[[], Mapping[str, str]]) -> None:
        self._address = Address.resolve(server, key)
        self._patience = patience
        self._headers = headers
        self._tries = 0

    async def _send(self, request: httpx.Request) -> httpx.Response:
        raise NotImplementedError

    async def _pause(self, seconds: float) -> None:
        raise NotImplementedError

    async def _try(self, method: str, route: str, fields: Mapping[str, object]) -> object:
        server = self._address.servers[self._tries % len(self._address.servers)]
        url = f"{server}/api/{route}"
        headers = {**self._headers(), **self._address.headers}
        given = wire_options(fields)
        if method == "GET":
            request = httpx.Request(method, url, headers=headers, params={key: str(value) for key, value in given.items()})
        else:
            request = httpx.Request(method, url, headers=headers, content=encode(given))
        request.extensions["timeout"] = TIMEOUT.as_dict()
        lost = "unavailable" if method == "GET" else "unknown_outcome"
        try:
            response = await self._send(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise error_of({"code": "unavailable", "error": f"no server answers at {server}: {error}"}) from error
        except httpx.TransportError as error:
            raise error_of({"code": lost, "error": f"{server} gave no answer: {error!r}"}) from error
        status = response.status_code
        answer = json.loads(response.content) if response.headers.get("Content-Type") == "application/json" else None
        if answer is not None and status == httpx.codes.OK:
            return answer
        if isinstance(answer, dict) and "code" in answer and "error" in answer:
            raise error_of(cast(api.Error, answer))
        code = lost if response.is_server_error else "busy" if status == httpx.codes.TOO_MANY_REQUESTS else "invalid"
        raise error_of({"code": code, "error": f"{server} answered with status {status}, and not as Tenure does"})

    async def _call(self, method: str, route: str, fields: Mapping[str, object], deadline: float | None = None) -> object:
        """Keeps trying, at each server in turn, while the failure is one that passes. So a write must be safe to repeat."""
        give_up: float | None = None
        unknown: Error | None = None
        pause = 0.05
        while True:
            try:
                return await self._try(method, route, fields)
            except Error as error:
                if error.code not in PASSING_CODES:
                    raise
                unknown = error if error.code == "unknown_outcome" else unknown
                give_up = give_up or min(time.monotonic() + self._patience, deadline or float("inf"))
                if time.monotonic() >= give_up:
                    failure = unknown or error
                    failure.answer["unknown"] = {key: str(fields[key]) for key in ("id", "request_id") if fields.get(key)}
                    raise failure from None
            self._tries += 1
            await self._pause(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 2)

    async def _poll(self, route: str, fields: Mapping[str, object], deadline: float | None) -> object:
        left = POLL_SECONDS if deadline is None else min(max(deadline - time.monotonic(), 0), POLL_SECONDS)
        return await self._call("GET", route, {**fields, "timeout": duration(left)}, deadline)

    async def enqueue(self, kind: Kind[A, R] | str, args: A | None = None, **options: Unpack[api.JobOptions]) -> Receipt[R]:
        """Enqueues a job, or starts a workflow. Unless it has an id, it gets one here, so a retry cannot store it twice."""
        job = new_job(kind, args, **options)
        own_id = None if job.get("id") or job.get("debounce") else new_id()
        try:
            answer = await self._call("POST", "jobs/enqueue", {**job, "id": own_id or job.get("id")})
        except Error as error:
            if not own_id or error.field != "debounce":
                raise
            answer = await self._call("POST", "jobs/enqueue", job)  # its kind is debounced, and then no id is needed
        receipt = cast(api.Receipt, answer)
        outcome = "stored" if own_id and receipt["id"].endswith(own_id) else receipt["outcome"]
        return Receipt(receipt["id"], receipt.get("queue") or job.get("queue") or "default", outcome)

    async def get(self, job: Receipt[R] | str, queue: str | None = None) -> api.Job:
        """Reads a job or a run."""
        return cast(api.Job, await self._call("GET", "jobs/get", _refer(job, queue)))

    async def wait(self, job: Receipt[R] | str, queue: str | None = None, timeout: float | None = None) -> R:
        """Returns a job's result. Raises JobFailed for any outcome but success, and TimeoutError after that many seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            found = cast(api.Job, await self._poll("jobs/wait", _refer(job, queue), deadline))
            if found["state"] == "succeeded":
                if "result" not in found and (found.get("trimmed") or found.get("omitted")):
                    why = found.get("omitted", "retention has deleted it")
                    raise error_of({"code": "not_found", "error": f"the result of job {found['id']!r} cannot be read: {why}"})
                return cast(R, found.get("result"))
            if found["state"] in OUTCOMES:
                raise JobFailed(found)
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"job {found['id']!r} is still {found['state']}")

    async def cancel(self, job: Receipt[R] | str, queue: str | None = None) -> None:
        """Cancels a job, or a run, which then runs its undos. It needs an operator's key."""
        await self._call("POST", "jobs/cancel", _refer(job, queue))

    async def signal(
        self, run: Receipt[T] | str, signal: Signal[A, R] | str, data: A | None = None, **options: Unpack[api.SignalOptions]
    ) -> None:
        """Sends a signal to a run, once."""
        await self._call("POST", "workflows/signal", self._message(run, name_of(signal), data, options))

    async def ask(
        self,
        run: Receipt[T] | str,
        question: Signal[A, R] | str,
        data: A | None = None,
        timeout: float | None = None,
        **options: Unpack[api.SignalOptions],
    ) -> R:
        """Asks a run a question, once, and returns its answer. Raises Refused, Unanswered or TimeoutError."""
        deadline = None if timeout is None else time.monotonic() + timeout
        message = self._message(run, name_of(question), data, options)
        message["question"] = message.pop("signal")
        message["timeout"] = duration(POLL_SECONDS if timeout is None else min(max(timeout, 0), POLL_SECONDS))
        answer = cast(api.Answer, await self._call("POST", "workflows/ask", message, deadline))
        while answer["outcome"] == "open":
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"no answer has come yet: ask again with request_id={answer['request_id']!r}")
            asked = {key: message.get(key) for key in ("id", "queue", "request_id")}
            answer = cast(api.Answer, await self._poll("workflows/answer", asked, deadline))
        if answer["outcome"] == "refused":
            raise Refused(answer.get("reason"))
        if answer["outcome"] != "answered":
            raise Unanswered("the run has ended without answering")
        return cast(R, answer.get("value"))

    def _message(self, run: Receipt[T] | str, name: str, data: object, options: api.SignalOptions) -> dict[str, object]:
        to = _refer(run, options.get("queue"))
        return {**new_signal("", name, data, options), **to, "request_id": options.get("request_id") or new_id()}

    async def state(self, run: Receipt[R] | str, queue: str | None = None) -> api.Json:
        """Reads what a run has last published."""
        return cast(api.RunState, await self._call("GET", "workflows/state", _refer(run, queue))).get("value")

    async def publish(self, topic: str, event_type: str, data: object = None, **options: Unpack[api.EventOptions]) -> str:
        """Publishes an event, once, and returns its id."""
        event = {**new_event(topic, event_type, data, options), "id": options.get("id") or new_id()}
        return cast(api.Receipt, await self._call("POST", "events/publish", event))["id"]

    async def finish(self, token: str, result: object = None, error: str | None = None, permanent: bool = False) -> None:
        """Gives its outcome to the attempt with a token from Job.finish_later."""
        await self._call("POST", "jobs/finish", {"token": token, "result": result, "error": error, "permanent": permanent})

    async def _next_chunks(self, job: Receipt[R] | str, queue: str | None, last: api.Tail) -> api.Tail:
        position = {"after": last["after"], "after_writer": last["after_writer"], "after_progress": last["after_progress"]}
        return cast(api.Tail, await self._poll("jobs/tail", {**_refer(job, queue), **position}, None))


class AsyncClient(_Operations):
    """Calls a server. It retries for patience seconds while that is unavailable or busy, and makes each write only once.

    headers is called for each request, as to pass on a trace. Close the client, or use it in "async with".
    """

    def __init__(
        self,
        server: str | None = None,
        key: str | None = None,
        patience: float = 30,
        headers: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        super().__init__(server, key, patience, headers)
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request)

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def tail(self, job: Receipt[R] | str, queue: str | None = None, after: int = 0) -> AsyncIterator[api.Chunk]:
        """Yields the chunks of a stream, until the job's outcome.

        One with drop_from takes back those of its step from that number on, or those of all steps if it has none.
        """
        tail = api.Tail(chunks=[], after=after, after_writer=0, after_progress=0)
        while "outcome" not in tail:
            tail = await self._next_chunks(job, queue, tail)
            for chunk in tail["chunks"]:
                yield chunk

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _BlockingOperations(_Operations):
    """Its coroutines block, and never suspend. So they need no event loop."""

    http: httpx.Client

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request)

    async def _pause(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251


def _complete(call: Coroutine[object, None, T]) -> T:
    try:
        call.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call has suspended")


def _blocking(
    operation: Callable[Concatenate[_Operations, P], Coroutine[object, None, T]],
) -> Callable[Concatenate["Client", P], T]:
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _complete(operation(client._operations, *args, **kwargs))

    functools.update_wrapper(call, operation)
    return call


class Client:
    """Is AsyncClient for code that blocks. It is safe to share between threads."""

    def __init__(
        self,
        server: str | None = None,
        key: str | None = None,
        patience: float = 30,
        headers: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._operations = _BlockingOperations(server, key, patience, headers)
        self._operations.http = httpx.Client(limits=httpx.Limits(max_connections=None))

    enqueue = _blocking(_Operations.enqueue)
    get = _blocking(_Operations.get)
    wait = _blocking(_Operations.wait)
    cancel = _blocking(_Operations.cancel)
    signal = _blocking(_Operations.signal)
    ask = _blocking(_Operations.ask)
    state = _blocking(_Operations.state)
    publish = _blocking(_Operations.publish)
    finish = _blocking(_Operations.finish)

    def tail(self, job: Receipt[R] | str, queue: str | None = None, after: int = 0) -> Iterator[api.Chunk]:
        """Is AsyncClient.tail."""
        tail = api.Tail(chunks=[], after=after, after_writer=0, after_progress=0)
        while "outcome" not in tail:
            tail = _complete(self._operations._next_chunks(job, queue, tail))
            yield from tail["chunks"]

    def close(self) -> None:
        self._operations.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
