"""A TCP proxy that cuts connections: all at once, or just as the reply to a commit comes back."""

import asyncio
import threading
from pathlib import Path


def ends_a_transaction(request, reply):
    """Postgres says that it is ready and idle, whichever statement made it commit."""
    return reply.endswith(b"Z\0\0\0\x05I") and not reply.startswith(b"R")  # That is a login.


def answers_a_post(request, reply):
    return request.startswith(b"POST ") and reply.startswith(b"HTTP/1.1 200")


class Proxy:
    """`target` is a Unix socket's path or a port of loopback, and may be changed."""

    def __init__(self, target, is_last_reply):
        self.target = target
        self.is_last_reply = is_last_reply
        self.to_swallow = 0
        self.links = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: _Client(self), "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, server_learns_after=0.0):
        """Cut every connection, and return once the servers have been told too."""

        async def cut():
            links = list(self.links)
            for link in links:
                link.lingering = True
                link.transport.abort()
            await asyncio.sleep(server_learns_after)
            for link in links:
                await link.connecting
                link.hang_up()
            await asyncio.sleep(0.01)

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()


class _Client(asyncio.Protocol):
    def __init__(self, proxy):
        self.proxy, self.upstream = proxy, None
        self.request, self.answered, self.lingering = b"", True, False

    def connection_made(self, transport):
        self.transport = transport
        self.early = b""  # On Python 3.11.2, pausing here has no effect.
        self.proxy.links.add(self)
        self.connecting = asyncio.create_task(self._connect())

    async def _connect(self):
        loop, target = asyncio.get_running_loop(), self.proxy.target
        try:
            if isinstance(target, Path):
                self.upstream, _ = await loop.create_unix_connection(lambda: _Server(self), target)
            else:
                self.upstream, _ = await loop.create_connection(
                    lambda: _Server(self), "127.0.0.1", target
                )
        except OSError:  # The server is down, and the client finds out as it would with no proxy.
            self.transport.abort()
        if self.transport.is_closing():
            self.hang_up()
        else:
            self.upstream.write(self.early)

    def data_received(self, data):
        if self.answered:
            self.request, self.answered = data, False
        if self.upstream:
            self.upstream.write(data)
        else:
            self.early += data

    def reply(self, data):
        self.answered = True
        if self.transport.is_closing():
            return
        if self.proxy.to_swallow > 0 and self.proxy.is_last_reply(self.request, data):
            self.proxy.to_swallow -= 1
            self.transport.abort()
        else:
            self.transport.write(data)

    def connection_lost(self, error):
        self.proxy.links.discard(self)
        if not self.lingering:
            self.hang_up()

    def hang_up(self):
        if self.upstream:
            self.upstream.close()


class _Server(asyncio.Protocol):
    def __init__(self, client):
        self.client = client

    def data_received(self, data):
        self.client.reply(data)

    def connection_lost(self, error):
        self.client.transport.close()
