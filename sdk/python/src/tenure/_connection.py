"""One connection to a gateway, by way of the process in _link.py."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
import threading
from pathlib import Path

from . import api
from ._errors import Error, error_of
from ._link import Settings
from ._protocol import MAX_LINE, Order, line
from ._session import Handlers, Session
from ._slots import Slots
from ._values import encode

TASK_NUMBER = re.compile(rb'"task":(\d+)')


def _kill(link: asyncio.subprocess.Process) -> None:
    """link.kill would reap a process that has just ended, and asyncio would then warn that it cannot find that."""
    if link.returncode is None:
        with contextlib.suppress(OSError):
            os.kill(link.pid, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)


class Connection:
    def __init__(self, url: str, headers: dict[str, str], hello: api.WorkerHello) -> None:
        self.welcomed = asyncio.Event()
        self.spent = asyncio.Event()
        """It is set once the connection brings no more jobs. It may still be draining then."""
        self.problem: Error | None = None
        self._settings = Settings(
            url="ws" + url.removeprefix("http") + "/api/workers/connect",
            headers=headers,
            hello=encode(hello).decode() + "\n",
            worker_pid=os.getpid(),
            import_path=list(map(str, sys.path)),
        )
        self._lock = threading.Lock()
        self._link_input, output = os.pipe()
        self._output = os.fdopen(output, "wb")

    def send(self, message: bytes) -> None:
        """Works from any thread. It blocks while the link is behind, which bounds what is unsent."""
        with self._lock, contextlib.suppress(OSError, ValueError):  # the link has gone
            self._output.write(message)
            self._output.flush()

    def drain(self) -> None:
        self.send(line("stop"))

    async def serve(self, handlers: Handlers, slots: Slots) -> None:
        """Returns when the connection is over."""
        session = Session(handlers, self.send, slots)
        try:
            link = await self._start_link()
            try:
                self.send(encode(self._settings) + b"\n")
                await self._listen(link, session)
            finally:
                _kill(link)
                await link.communicate()
        finally:
            session.close()
            self.spent.set()
            with self._lock, contextlib.suppress(OSError):
                self._output.close()

    async def _start_link(self) -> asyncio.subprocess.Process:
        script = Path(__file__).with_name("_link.py")
        try:
            return await asyncio.create_subprocess_exec(
                sys.executable, "-P", script, stdin=self._link_input, stdout=asyncio.subprocess.PIPE, limit=MAX_LINE
            )
        finally:
            os.close(self._link_input)

    async def _listen(self, link: asyncio.subprocess.Process, session: Session) -> None:
        assert link.stdout
        self.problem = error_of({"code": "unavailable", "error": "the process that held the connection has ended"})
        async for message in link.stdout:
            try:
                order: Order = json.loads(message)
            except (json.JSONDecodeError, UnicodeDecodeError):
                continue  # it was cut off, and the reason follows
            except (ValueError, RecursionError) as error:  # a number is too long for Python, or the nesting too deep
                if task := TASK_NUMBER.search(message):
                    self.send(line("done", task=int(task[1]), failure={"text": f"Python cannot read the value: {error}"}))
                continue
            match order["type"]:
                case "welcome":
                    self.welcomed.set()
                    session.open()
                case "move":
                    self.problem = None
                    self.spent.set()
                case "refused":
                    self.problem = error_of(order["error"])
                    return
                case _ if link.returncode is None:  # or else the attempts are lost already
                    session.hear(order)
