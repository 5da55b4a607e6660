"""A stretch of network whose delay can be raised, without root or a queueing discipline."""

import contextlib
import socket
import socketserver
import threading
import time

from stack import Stack, free_port


class Relay:
    def __init__(self, stack: Stack, destination: int) -> None:
        self.port = free_port()
        self.delay = 0.0
        """Seconds, each way."""
        self._destination = destination
        server = socketserver.ThreadingTCPServer(("127.0.0.1", self.port), self._handler())
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.cleanup.callback(server.server_close)
        stack.cleanup.callback(server.shutdown)

    def _handler(self) -> type[socketserver.BaseRequestHandler]:
        connect = self._connect

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                connect(self.request)

        return Handler

    def _connect(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._destination)) as far:
            back = threading.Thread(target=self._carry, args=(far, near), daemon=True)
            back.start()
            self._carry(near, far)
            back.join()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                time.sleep(self.delay)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
