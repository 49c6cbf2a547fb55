"""An event loop on virtual time, whose network is in memory and whose processes are contexts."""

import asyncio
import contextvars
import errno
import socket
import weakref

import looptime

LATENCY = 0.001  # without it, two parties that answer each other for ever would stop the clock
_WINDOW = 2**16  # a longer write must be read before the next, or an endless answer would fill the memory
process = contextvars.ContextVar("process", default=None)  # the daemon whose code is running


class Pipe(asyncio.Transport):
    """One end of a connection."""

    def __init__(self, loop, protocol, context, port):
        super().__init__({"peername": ("127.0.0.1", port)})
        self._loop, self._protocol, self._context = loop, protocol, context
        self.owner, self.peer = context.get(process), None
        self._inbox = []
        self._is_closing = self._is_paused = self._is_blocked = False

    def write(self, data):
        if data and not self._is_closing:
            self.peer.receive(bytes(data))
            if len(data) > _WINDOW and not self._is_blocked:
                self._is_blocked = True
                self._protocol.pause_writing()

    def unblock(self):
        if self._is_blocked and not self._is_closing:
            self._is_blocked = False
            self._protocol.resume_writing()

    def receive(self, data):
        """None is the end of the stream."""
        if not self._inbox:
            self._deliver_soon()
        self._inbox.append(data)

    def _deliver_soon(self):
        self._loop.call_later(LATENCY, self._deliver, context=self._context)

    def _deliver(self):
        while self._inbox and not self._is_paused and not self._is_closing:
            if (data := self._inbox.pop(0)) is None:
                self._protocol.eof_received()
                self.close()
            else:
                self._protocol.data_received(data)
        if not self._inbox:
            self.peer.unblock()

    def pause_reading(self):
        self._is_paused = True

    def resume_reading(self):
        if self._is_paused:
            self._is_paused = False
            self._deliver_soon()

    def is_closing(self):
        return self._is_closing

    def close(self):
        if not self._is_closing:
            self._is_closing = True
            self.peer.receive(None)
            self._loop.call_soon(self._protocol.connection_lost, None, context=self._context)

    abort = close


class Listener:
    sockets = ()

    def __init__(self, loop, port, factory):
        self._loop, self._port, self.factory = loop, port, factory
        self.context, self.pipes = contextvars.copy_context(), weakref.WeakSet()

    def break_all(self):
        for pipe in list(self.pipes):
            pipe.abort()

    def close(self):
        self._loop.listeners.pop(self._port, None)

    async def wait_closed(self):
        pass


class Loop(looptime.LoopTimeEventLoop, asyncio.SelectorEventLoop):
    """A port is a whole address, TLS is skipped, and nothing leaves the process."""

    def __init__(self):
        super().__init__(start=10_000, noop_cycles=0)  # a machine has been up for a while
        self.listeners, self.pipes = {}, weakref.WeakSet()
        self._dialled = {}

    def listen(self, factory, port):
        if port in self.listeners:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        self.listeners[port] = Listener(self, port, factory)
        return self.listeners[port]

    async def create_server(self, factory, host, port, **_):
        return self.listen(factory, port)

    async def getaddrinfo(self, *_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async def sock_connect(self, sock, address):
        await asyncio.sleep(LATENCY)
        self._dialled[sock] = address[1]

    async def create_connection(self, factory, *, sock, **_):
        sock.close()
        port, caller = self._dialled.pop(sock), process.get()
        if port not in self.listeners or (caller and caller.is_killed):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        listener = self.listeners[port]
        client, server = factory(), listener.context.copy().run(listener.factory)
        near = Pipe(self, client, contextvars.copy_context(), port)
        far = Pipe(self, server, listener.context.copy(), id(near))
        near.peer, far.peer = far, near
        self.pipes |= {near, far}
        listener.pipes.add(far)
        listener.context.copy().run(server.connection_made, far)
        client.connection_made(near)
        return near, client

    def run_in_executor(self, executor, function, *arguments):
        async def at_once():
            return function(*arguments)

        return self.create_task(at_once())

    def add_signal_handler(self, number, callback):
        process.get().signal_handlers[number] = callback
