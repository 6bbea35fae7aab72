"""The messages between a gateway and a worker."""

import traceback
from collections.abc import Callable
from typing import NotRequired, TypedDict

from . import api
from ._errors import Permanent, RetryAfter, Snooze, StepError
from ._values import duration, encode

VERSION = 1
MAX_LINE = 48 << 20
MAX_TEXT = 8 << 10


class JobFacts(TypedDict):
    id: str
    kind: str
    queue: str
    attempt: int
    token: int
    scheduled_at: str
    tenant: NotRequired[str]
    batch: NotRequired[str]
    schedule: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    traceparent: NotRequired[str]
    tracestate: NotRequired[str]
    progress: NotRequired[api.Json]
    ended_batch: NotRequired[api.Batch]
    version: NotRequired[int]


class StepFacts(TypedDict):
    run: int
    id: str
    attempt: int


class StepFailure(TypedDict):
    text: str
    timed_out: NotRequired[bool]


class Terms(TypedDict):
    node: str


class Order(TypedDict, total=False):
    """A message of the gateway's."""

    type: str
    task: int
    request: int
    terms: Terms
    job: JobFacts
    step: StepFacts
    value: api.Json
    signal: str
    reason: str
    error: api.Error
    failure: StepFailure


class Failure(TypedDict, total=False):
    text: str
    permanent: bool
    snooze: bool
    wait: str
    step: str


Send = Callable[[bytes], None]


def line(message_type: str, **fields: object) -> bytes:
    """Encodes a message of the worker's. One that is too large is refused here, since it would cost the connection."""
    encoded = encode({"type": message_type, **fields})
    if len(encoded) > MAX_LINE:
        raise ValueError(f"the value is too large: it has {len(encoded)} bytes of JSON, and the limit is 16 MiB")
    return encoded + b"\n"


def failure_of(error: BaseException) -> Failure:
    """Its text opens with the exception, by which dead letters are grouped, and goes on with the traceback."""
    if isinstance(error, Snooze):
        return {"text": "snoozed", "snooze": True, "wait": duration(error.wait)}
    first = error
    while isinstance(first, BaseExceptionGroup):
        first = first.exceptions[0]
    summary = traceback.format_exception_only(first)[0].strip().removeprefix("tenure._errors.")
    trace = "".join(traceback.format_exception(error))
    failure: Failure = {"text": f"{summary[: MAX_TEXT // 4]}\n\n{trace[-MAX_TEXT // 2 :]}"}
    if isinstance(error, Permanent):
        failure["permanent"] = True
    if isinstance(error, RetryAfter):
        failure["wait"] = duration(error.wait)
    if cause := _failed_step(error):
        failure["step"] = cause.step
    return failure


def _failed_step(error: BaseException, depth: int = 0) -> StepError | None:
    if isinstance(error, StepError):
        return error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    found = (_failed_step(cause, depth + 1) for cause in inner if cause and depth < 10)
    return next(filter(None, found), None)
