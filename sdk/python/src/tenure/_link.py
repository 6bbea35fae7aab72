"""The process that holds a worker's WebSocket.

It is a process, and no thread, so that it goes on sending heartbeats while a handler holds the GIL. It sends none while the worker
is stopped, as by SIGSTOP. Its first line of input is its settings. After that it only copies bytes, and it ends with the connection.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

CONNECT_SECONDS = 10
PIECE_BYTES = 64 << 10
BEATS_PER_PATIENCE = 4


class Settings(TypedDict):
    url: str
    headers: dict[str, str]
    hello: str
    worker_pid: int
    import_path: list[str]


def is_stopped(pid: int) -> bool:
    if sys.platform == "linux":
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] in (b"T", b"t")
    if sys.platform == "win32":
        return False
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False).stdout.strip().startswith(b"T")


def send_beats(socket: "ClientConnection", patience: float, worker_pid: int) -> None:
    parent = os.getppid()
    while os.getppid() == parent:  # a child that the worker has forked can keep the input open after the worker's death
        if not is_stopped(worker_pid):
            socket.send(b"")
        time.sleep(patience / BEATS_PER_PATIENCE)


def send_input(socket: "ClientConnection") -> None:
    while piece := os.read(sys.stdin.fileno(), PIECE_BYTES):
        socket.send(piece)


def write(piece: bytes) -> None:
    sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()


def relay(settings: Settings) -> None:
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.client import connect

    socket = connect(
        settings["url"],
        additional_headers=settings["headers"],
        open_timeout=CONNECT_SECONDS,
        compression=None,
        ping_interval=None,
        max_queue=None,  # the worker's capacity bounds what can come
    )
    socket.send(settings["hello"].encode())
    piece = socket.recv(CONNECT_SECONDS, decode=False)
    while b"\n" not in piece:
        piece += socket.recv(CONNECT_SECONDS, decode=False)
    write(piece)
    terms = json.loads(piece.partition(b"\n")[0]).get("terms")
    if not terms:
        return
    patience = terms["patience_ms"] / 1000 * 0.9  # so that handlers end before their jobs move on

    def send(part: Callable[[], None]) -> None:
        try:
            part()
        except ConnectionClosed:
            return  # there may be more to read
        except OSError:
            pass
        os._exit(0)  # the worker is gone

    for part in (lambda: send_input(socket), lambda: send_beats(socket, patience, settings["worker_pid"])):
        threading.Thread(target=send, args=(part,), daemon=True).start()
    while True:
        write(socket.recv(patience, decode=False))


def refusal_of(error: Exception) -> object:
    """Prefers what the node has said."""
    from websockets.exceptions import InvalidStatus

    if isinstance(error, InvalidStatus) and error.response.headers.get("Content-Type") == "application/json":
        return json.loads(error.response.body or b"{}")
    return {"code": "unavailable", "error": "the node has fallen silent" if isinstance(error, TimeoutError) else str(error)}


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # the worker drains, and needs its connection for that
    settings: Settings = json.loads(sys.stdin.buffer.readline())
    sys.path[:] = settings["import_path"]
    try:
        relay(settings)
    except Exception as error:
        # The line break first ends a message that has been cut off.
        write(b"\n" + json.dumps({"type": "refused", "error": refusal_of(error)}).encode() + b"\n")
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
