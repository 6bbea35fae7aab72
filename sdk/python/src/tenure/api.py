"""The API's requests and answers.

Generated from the server's OpenAPI document. To update it: go -C internal/tools test ./sdk -run Types -update
"""

from datetime import datetime, timedelta
from typing import NotRequired, TypeAlias, TypedDict

Json: TypeAlias = "dict[str, Json] | list[Json] | str | int | float | bool | None"
Duration: TypeAlias = float | timedelta | str
"""Seconds, or text such as "1h30m"."""

Act = TypedDict(
    "Act",
    {
        "actor": "str",
        "operation": "str",
        "time": "str",
    },
)

Answer = TypedDict(
    "Answer",
    {
        "outcome": "str",
        "reason": NotRequired["str"],
        "request_id": "str",
        "value": NotRequired["Json"],
    },
)

Applied = TypedDict(
    "Applied",
    {
        "steps": "list[AppliedStep]",
        "warnings": NotRequired["list[str]"],
    },
)

AppliedStep = TypedDict(
    "AppliedStep",
    {
        "action": "str",
        "changes": NotRequired["list[Change]"],
        "kind": "str",
        "name": "str",
        "public_key": NotRequired["str"],
        "queue": NotRequired["str"],
        "secret": NotRequired["str"],
    },
)

Batch = TypedDict(
    "Batch",
    {
        "cancel_on_failure": NotRequired["bool"],
        "cancelled": "int",
        "close_by": NotRequired["str"],
        "closed_at": NotRequired["str"],
        "expired": "int",
        "failed": "int",
        "finished_at": NotRequired["str"],
        "follow_ups": NotRequired["list[Link]"],
        "incarnation": "int",
        "last_act": NotRequired["Act"],
        "name": "str",
        "opened_at": NotRequired["str"],
        "parent": NotRequired["Link"],
        "problem": NotRequired["str"],
        "queue": "str",
        "state": "str",
        "succeeded": "int",
        "timed_out": NotRequired["bool"],
        "total": "int",
        "unfinished": "int",
    },
)

Change = TypedDict(
    "Change",
    {
        "field": "str",
        "from": "str",
        "to": "str",
    },
)

Chunk = TypedDict(
    "Chunk",
    {
        "attempt": "int",
        "drop_from": NotRequired["int"],
        "number": "int",
        "step": NotRequired["str"],
        "value": NotRequired["Json"],
    },
)

Error = TypedDict(
    "Error",
    {
        "applied": NotRequired["Applied"],
        "code": "str",
        "error": "str",
        "field": NotRequired["str"],
        "receipts": NotRequired["list[Receipt]"],
        "unknown": NotRequired["Json"],
    },
)

Job = TypedDict(
    "Job",
    {
        "args": NotRequired["Json"],
        "backoff": NotRequired["str"],
        "batch": NotRequired["str"],
        "behind": NotRequired["str"],
        "blocked": NotRequired["str"],
        "concurrency_key": NotRequired["str"],
        "debounce": NotRequired["str"],
        "debounce_key": NotRequired["str"],
        "debounce_max": NotRequired["str"],
        "due_at": NotRequired["str"],
        "enqueued_at": "str",
        "errors": NotRequired["list[JobError]"],
        "expires": NotRequired["str"],
        "failures": "int",
        "finished_at": NotRequired["str"],
        "follows": NotRequired["Link"],
        "id": "str",
        "incarnation": "int",
        "key_limit": NotRequired["int"],
        "kind": "str",
        "labels": NotRequired["dict[str, str]"],
        "last_act": NotRequired["Act"],
        "lost": "int",
        "max_attempts": NotRequired["int"],
        "max_backoff": NotRequired["str"],
        "max_lost": NotRequired["int"],
        "omitted": NotRequired["str"],
        "on_cancel": NotRequired["NewJob"],
        "on_failure": NotRequired["NewJob"],
        "parent": NotRequired["Link"],
        "priority": NotRequired["int"],
        "progress": NotRequired["Json"],
        "queue": NotRequired["str"],
        "result": NotRequired["Json"],
        "schedule": NotRequired["str"],
        "scheduled_at": "str",
        "started_at": NotRequired["str"],
        "state": "str",
        "tenant": NotRequired["str"],
        "timeout": NotRequired["str"],
        "trimmed": NotRequired["bool"],
        "unique_args": NotRequired["bool"],
        "unique_key": NotRequired["str"],
        "unread_signals": NotRequired["int"],
        "why": NotRequired["str"],
        "worker": NotRequired["str"],
        "workflow": NotRequired["bool"],
    },
)

JobError = TypedDict(
    "JobError",
    {
        "at": "str",
        "attempt": "int",
        "headline": "str",
        "node": "str",
        "text": "str",
    },
)

Link = TypedDict(
    "Link",
    {
        "name": "str",
        "queue": "str",
    },
)

NewEvent = TypedDict(
    "NewEvent",
    {
        "content_type": NotRequired["str"],
        "data": NotRequired["Json"],
        "data_base64": NotRequired["str"],
        "id": NotRequired["str"],
        "labels": NotRequired["dict[str, str]"],
        "ordering_key": NotRequired["str"],
        "topic": "str",
        "type": "str",
    },
)

NewJob = TypedDict(
    "NewJob",
    {
        "args": NotRequired["Json"],
        "at": NotRequired["str"],
        "backoff": NotRequired["str"],
        "batch": NotRequired["str"],
        "concurrency_key": NotRequired["str"],
        "debounce": NotRequired["str"],
        "debounce_key": NotRequired["str"],
        "debounce_max": NotRequired["str"],
        "expires": NotRequired["str"],
        "id": NotRequired["str"],
        "in": NotRequired["str"],
        "key_limit": NotRequired["int"],
        "kind": "str",
        "labels": NotRequired["dict[str, str]"],
        "max_attempts": NotRequired["int"],
        "max_backoff": NotRequired["str"],
        "max_lost": NotRequired["int"],
        "on_cancel": NotRequired["NewJob"],
        "on_failure": NotRequired["NewJob"],
        "priority": NotRequired["int"],
        "queue": NotRequired["str"],
        "tenant": NotRequired["str"],
        "timeout": NotRequired["str"],
        "unique_args": NotRequired["bool"],
        "unique_key": NotRequired["str"],
        "workflow": NotRequired["bool"],
    },
)

NewSignal = TypedDict(
    "NewSignal",
    {
        "data": NotRequired["Json"],
        "id": "str",
        "no_reuse": NotRequired["bool"],
        "queue": NotRequired["str"],
        "request_id": NotRequired["str"],
        "signal": "str",
        "start": NotRequired["NewJob"],
    },
)

Policy = TypedDict(
    "Policy",
    {
        "backoff": NotRequired["str"],
        "max_attempts": NotRequired["int"],
        "max_backoff": NotRequired["str"],
        "timeout": NotRequired["str"],
    },
)

Receipt = TypedDict(
    "Receipt",
    {
        "id": "str",
        "outcome": "str",
        "queue": NotRequired["str"],
    },
)

RunState = TypedDict(
    "RunState",
    {
        "outcome": NotRequired["str"],
        "revision": "int",
        "value": NotRequired["Json"],
    },
)

Tail = TypedDict(
    "Tail",
    {
        "after": "int",
        "after_progress": "int",
        "after_writer": "int",
        "chunks": "list[Chunk]",
        "outcome": NotRequired["str"],
        "progress": NotRequired["Json"],
    },
)

WorkerHello = TypedDict(
    "WorkerHello",
    {
        "busy": NotRequired["int"],
        "capacity": "int",
        "grace": NotRequired["str"],
        "kinds": "list[WorkerKind]",
        "name": "str",
        "protocol": "int",
        "queues": NotRequired["list[str]"],
    },
)

WorkerKind = TypedDict(
    "WorkerKind",
    {
        "backoff": NotRequired["str"],
        "max_attempts": NotRequired["int"],
        "max_backoff": NotRequired["str"],
        "name": "str",
        "timeout": NotRequired["str"],
        "version": NotRequired["int"],
        "workflow": NotRequired["bool"],
    },
)

Write = TypedDict(
    "Write",
    {
        "enqueue": NotRequired["NewJob"],
        "publish": NotRequired["NewEvent"],
        "signal": NotRequired["NewSignal"],
    },
)


class JobOptions(TypedDict, total=False):
    at: datetime
    """do not start before this time, in RFC 3339"""
    backoff: Duration
    """the wait after the first failure, which doubles (default 1s)"""
    batch: str
    """a batch to join, which is opened if need be"""
    concurrency_key: str
    """jobs that share it run one at a time"""
    debounce: Duration
    """start once no job with its debounce key has been enqueued for this long"""
    debounce_key: str
    """the key by which it replaces a waiting job (default: the concurrency key)"""
    debounce_max: Duration
    """the longest that the job's start is put off (default: ten times the debounce)"""
    expires: Duration | datetime
    """when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time"""
    id: str
    """an id, which deduplicates (default: generated)"""
    delay: Duration
    """do not start for this long"""
    key_limit: int
    """how many jobs of the concurrency key run at once (default 1, in order)"""
    labels: dict[str, str]
    """a label to find the job by; its follow-ups and children inherit it"""
    max_attempts: int
    """how many attempts may fail (default 20)"""
    max_backoff: Duration
    """the longest wait (default 1h)"""
    max_lost: int
    """how many attempts may be lost with their worker (default 10)"""
    on_cancel: NewJob
    """a job to enqueue if this job is cancelled"""
    on_failure: NewJob
    """a job to enqueue if this job fails for good or expires"""
    priority: int
    """higher starts first"""
    queue: str
    """the queue (default: the kind's own, or else default)"""
    tenant: str
    """the customer that the job is for"""
    timeout: Duration
    """the limit on each attempt"""
    unique_args: bool
    """enqueue nothing while an unfinished job has this kind, tenant and arguments"""
    unique_key: str
    """enqueue nothing while an unfinished job has this key"""
    workflow: bool
    """the job is the run of a workflow"""


class EventOptions(TypedDict, total=False):
    content_type: str
    """the payload's media type, if it is not JSON"""
    data_base64: str
    """the payload, byte for byte"""
    id: str
    """an id, which deduplicates (default: generated)"""
    labels: dict[str, str]
    """a label to find the event by"""
    ordering_key: str
    """what the event is about; a webhook that orders by key keeps such events in order"""


class SignalOptions(TypedDict, total=False):
    no_reuse: bool
    """start a run only if there is none, and not if one has ended"""
    queue: str
    """the queue, which by default is the one named default"""
    request_id: str
    """an id with which it is sent only once, however often this is repeated"""
    start: NewJob
    """a run to start under that id, if there is none or it has ended"""


class PolicyOptions(TypedDict, total=False):
    backoff: Duration
    """the wait after the first failure, which doubles (default 1s)"""
    max_attempts: int
    """how many attempts may fail (default 20)"""
    max_backoff: Duration
    """the longest wait (default 1h)"""
    timeout: Duration
    """the limit on each attempt"""


DURATIONS = frozenset({"backoff", "debounce", "debounce_max", "delay", "expires", "max_backoff", "timeout"})
