"""Names with types, and the JSON that the server takes."""

import json
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar, Unpack, cast
from urllib.parse import urlsplit

from . import api

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Kind(Generic[A, R]):
    """The name of a job or a workflow, with the types of its arguments and its result. A plain name works too."""

    name: str


@dataclass(frozen=True)
class Signal(Generic[A, R]):
    """The name of a signal or a question, with the types of its payload and of its answer."""

    name: str


def name_of(named: Kind[A, R] | Signal[A, R] | str) -> str:
    return named if isinstance(named, str) else named.name


def encode(value: object) -> bytes:
    """Raises TypeError or ValueError for what JSON cannot hold."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode(errors="backslashreplace")


def duration(value: api.Duration) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return value if isinstance(value, str) else f"{value:.6f}s"


def instant(value: datetime) -> str:
    if value.tzinfo is None:
        raise ValueError(f"the time {value} has no zone: give it one, as with datetime.UTC")
    return value.isoformat()


def wire_options(options: Mapping[str, object]) -> dict[str, object]:
    """Spells options as the API does, and leaves out those that are None."""
    converted: dict[str, object] = {}
    for key, value in options.items():
        if isinstance(value, datetime):
            value = instant(value)
        elif key in api.DURATIONS and isinstance(value, int | float | timedelta):
            value = duration(value)
        if value is not None:
            converted["in" if key == "delay" else key] = value
    return converted


def new_job(kind: Kind[A, R] | str, args: A | None = None, **options: Unpack[api.JobOptions]) -> api.NewJob:
    """Describes a job without enqueuing it: as a follow-up, a member of a batch, an undo, or a run to start."""
    job = {**wire_options(options), "kind": name_of(kind)}
    if args is not None:
        job["args"] = args
    return cast(api.NewJob, job)


def new_event(topic: str, event_type: str, data: object, options: api.EventOptions) -> api.NewEvent:
    return cast(api.NewEvent, wire_options({**options, "topic": topic, "type": event_type, "data": data}))


def new_signal(run_id: str, signal: str, data: object, options: api.SignalOptions) -> api.NewSignal:
    return cast(api.NewSignal, wire_options({**options, "id": run_id, "signal": signal, "data": data}))


def new_id() -> str:
    """Returns a UUID of version 7, which sorts by time as the server's own ids do."""
    raw = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6] = 0x70 | raw[6] & 0x0F
    raw[8] = 0x80 | raw[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(raw)))


class Writes:
    """Writes that commit together, under the attempt's fence."""

    def __init__(self) -> None:
        self.items: list[api.Write] = []

    def enqueue(self, kind: Kind[A, R] | str, args: A | None = None, **options: Unpack[api.JobOptions]) -> None:
        self._add({"enqueue": new_job(kind, args, **options)})

    def publish(self, topic: str, event_type: str, data: object = None, **options: Unpack[api.EventOptions]) -> None:
        self._add({"publish": new_event(topic, event_type, data, options)})

    def signal(self, run_id: str, signal: Signal[A, R] | str, data: A | None = None, **options: Unpack[api.SignalOptions]) -> None:
        self._add({"signal": new_signal(run_id, name_of(signal), data, options)})

    def _add(self, write: api.Write) -> None:
        self.items.append(json.loads(encode(write)))  # a copy, since the caller may go on to change its data


@dataclass(frozen=True, repr=False)
class Address:
    """The servers of one store, and a key for them."""

    servers: list[str]
    key: str

    @classmethod
    def resolve(cls, server: str | None, key: str | None) -> "Address":
        listed = server or os.environ.get("TENURE_SERVER") or "http://127.0.0.1:8080"
        servers = [url.strip().rstrip("/") for url in listed.split(",")]
        for url in map(urlsplit, servers):
            if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query:
                raise ValueError("the server's address must be a URL such as http://127.0.0.1:8080, without a password or a query")
        key = (key or os.environ.get("TENURE_API_KEY", "")).strip()
        if not key.isascii() or not key.isprintable():
            raise ValueError("the API key has a character that no key has")
        return cls(servers, key)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": "Bearer " + self.key} if self.key else {}
