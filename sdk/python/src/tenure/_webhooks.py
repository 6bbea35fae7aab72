"""Verifying a webhook's call, as Standard Webhooks lays down, and Tenure's own headers with it."""

import base64
import binascii
import hmac
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from ._values import encode

FACTS = ("tenure-event-type", "tenure-event-number", "tenure-token", "tenure-webhook", "tenure-topic")
MAX_SIGNATURES = 8


class BadSignature(Exception):
    """A call is not from the sender, or is too old. Answer it with 401."""


@dataclass(frozen=True)
class Delivery:
    """One event of a call whose signature holds. Its id is the same for every attempt."""

    id: str
    payload: bytes
    type: str = ""
    topic: str = ""
    webhook: str = ""
    ordering_key: str = ""
    number: int = 0
    token: int = 0


# It takes a text, one signature with its version, and whether the text is that of Tenure's headers.
_Check = Callable[[bytes, str, bool], bool]


def _check_of(secret: str) -> _Check:
    try:
        raw = base64.b64decode(secret.strip().removeprefix("whsec_").removeprefix("whpk_"), validate=True)
    except binascii.Error:
        raw = b""
    if not raw:
        raise ValueError("a secret must be whsec_ and base64, or for ed25519 the public key, which starts with whpk_")
    return _public_check(raw) if secret.startswith("whpk_") else _shared_check(raw)


def _shared_check(raw: bytes) -> _Check:
    def check(text: bytes, signature: str, of_headers: bool) -> bool:
        key = hmac.digest(raw, b"tenure headers", "sha256") if of_headers else raw
        return hmac.compare_digest(b"v1," + base64.b64encode(hmac.digest(key, text, "sha256")), signature.encode(errors="replace"))

    return check


def _public_check(raw: bytes) -> _Check:
    from cryptography.exceptions import InvalidSignature  # it comes with tenure[ed25519]
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    key = Ed25519PublicKey.from_public_bytes(raw)

    def check(text: bytes, signature: str, of_headers: bool) -> bool:
        version, _, encoded = signature.partition(",")
        try:
            key.verify(base64.b64decode(encoded), (b"tenure headers\n" if of_headers else b"") + text)
        except (InvalidSignature, ValueError):
            return False
        return version == "v1a"

    return check


def verify_webhook(secrets: str | Sequence[str], headers: Mapping[str, str], body: bytes, tolerance: float = 300) -> list[Delivery]:
    """Returns the events of a call, of which there is one unless the webhook sends many at a time. Raises BadSignature.

    Pass the body as it came, and both secrets during a rotation. tolerance is how many seconds the call's time may be off.
    """
    checks = [_check_of(secret) for secret in ([secrets] if isinstance(secrets, str) else secrets)]
    found = {name.lower(): value for name, value in headers.items()}
    call_id = found.get("webhook-id", "")
    sent = found.get("webhook-timestamp", "")
    if not call_id or not sent.isdecimal() or abs(time.time() - float(sent)) > tolerance:
        raise BadSignature("webhook-id or webhook-timestamp is missing, or the time is too far from now")

    def is_signed(header: str, content: bytes) -> bool:
        text = f"{call_id}.{sent}.".encode(errors="replace") + content
        signatures = found.get(header, "").split()[:MAX_SIGNATURES]
        return any(check(text, signature, header != "webhook-signature") for check in checks for signature in signatures)

    if not is_signed("webhook-signature", body):
        raise BadSignature("no signature matches")
    if "tenure-signature" not in found:
        return [Delivery(call_id, body)]
    facts = [found.get(name, "") for name in FACTS]
    if not is_signed("tenure-signature", "\n".join(facts).encode(errors="replace")):
        raise BadSignature("the Tenure headers do not match their signature")
    key = found.get("tenure-ordering-key", "") if "tenure-ordering-key-signature" in found else ""
    if key and not is_signed("tenure-ordering-key-signature", "\n".join([*facts, key]).encode(errors="replace")):
        raise BadSignature("the ordering key does not match its signature")
    event_type, number, token, webhook, topic = facts
    call = Delivery(call_id, body, event_type, unquote(topic), unquote(webhook), unquote(key), int(number), int(token))
    return _unpack(call) if event_type == "*" else [call]


def _unpack(call: Delivery) -> list[Delivery]:
    return [
        replace(
            call,
            id=event["id"],
            type=event["type"],
            number=event["number"],
            ordering_key=event.get("ordering_key", ""),
            payload=encode(event["data"]) if "data" in event else base64.b64decode(event["data_base64"]),
        )
        for event in json.loads(call.payload)["events"]
    ]
