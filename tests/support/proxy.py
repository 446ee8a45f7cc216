"""A TCP proxy between two loopback ports that fails on request."""

import contextlib
import select
import socket
import threading

_POLL_SECONDS = 0.05


class Proxy:
    """Clients connect to `.port`. `heal` undoes `refuse` and `black_hole`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.accepted = 0
        self.replies_lost = 0
        self._lock = threading.Lock()
        self._sockets = set()
        self._refusing = self._closed = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._awaited = []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.settimeout(_POLL_SECONDS)
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def open_connections(self):
        return len(self._sockets) // 2

    def cut(self):
        """Drop every open connection."""
        with self._lock:
            for end in self._sockets:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def refuse(self):
        """Hang up on new connections; open ones carry on."""
        self._refusing = True

    def black_hole(self):
        """Keep connections open and pass nothing on. `heal` delivers what was held back."""
        self._flowing.clear()

    def heal(self):
        self._refusing = False
        self._flowing.set()

    def lose_reply_to(self, *needles):
        """Once: forward the request that holds these bytes, then cut in place of its reply.

        Several needles must appear in order on one connection, as in `b"INSERT", b"COMMIT"`.
        """
        self._awaited = list(needles)

    def close(self):
        self._closed = True
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self._flowing.set()

    def _accept(self):
        while not self._closed:
            with contextlib.suppress(TimeoutError):
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError):
            if self._refusing:
                return
            with socket.create_connection(("127.0.0.1", self.target_port)) as server:
                with self._lock:
                    self._sockets |= {client, server}
                try:
                    self._relay(client, server)
                finally:
                    with self._lock:
                        self._sockets -= {client, server}

    def _relay(self, client, server):
        poller = select.poll()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poller.register(end, select.POLLIN)
        needles_seen, doomed = 0, False
        while True:
            for descriptor, _ in poller.poll():
                from_client = descriptor == client.fileno()
                source, target = (client, server) if from_client else (server, client)
                data = source.recv(65536)
                self._flowing.wait()
                if not data:
                    return
                if doomed and not from_client:
                    with self._lock:
                        self.replies_lost += 1
                    return
                if from_client and not doomed:
                    needles_seen, doomed = self._match(data, needles_seen)
                target.sendall(data)

    def _match(self, request, needles_seen):
        with self._lock:
            if not self._awaited:
                return 0, False
            for needle in self._awaited[needles_seen:]:
                if needle not in request:
                    return needles_seen, False
                needles_seen += 1
            self._awaited = []
            return 0, True
