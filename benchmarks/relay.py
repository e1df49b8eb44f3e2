"""A relay in front of a server on loopback: it counts what passes, and can delay or cut it."""

import asyncio
import contextlib
import re
import threading
from typing import Self
from urllib.parse import unquote

LOOPBACK = "127.0.0.1"
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


class Relay:
    def __init__(self, target: int, delay_s: float = 0) -> None:
        """Each HTTP request reaches the `target` port `delay_s` late."""
        self._target, self._delay_s = target, delay_s
        self._loop = asyncio.new_event_loop()
        self._writers: set[asyncio.StreamWriter] = set()
        self._is_cut = False
        self.requests: list[tuple[str, str]] = []
        """The method and path of each HTTP request."""
        self.bytes = 0

    def __enter__(self) -> Self:
        self._server = self._loop.run_until_complete(asyncio.start_server(self._pass, LOOPBACK, 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        async def close() -> None:
            self._server.close()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

        self.cut()
        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def address(self, scheme: str = "http") -> str:
        return f"{scheme}://{LOOPBACK}:{self.port}"

    def reset(self) -> None:
        self.requests, self.bytes = [], 0

    def cut(self) -> None:
        """Drop every connection, and each new one until `mend`."""
        self._is_cut = True
        self._loop.call_soon_threadsafe(lambda: [one.transport.abort() for one in self._writers])

    def mend(self) -> None:
        self._is_cut = False

    async def _pass(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            answers, questions = await asyncio.open_connection(LOOPBACK, self._target)
            with contextlib.closing(questions):
                if not self._is_cut:
                    await asyncio.gather(self._copy(reader, questions), self._copy(answers, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                self.bytes += len(data)
                if request := _REQUEST.match(data):
                    self.requests.append((request[1].decode(), unquote(request[2])))
                    await asyncio.sleep(self._delay_s)
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
