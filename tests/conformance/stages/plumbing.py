"""Plain connections, real servers and webhooks, for the stages that need them."""

import contextlib
import http.client
import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

# A program whose stdio is a connection to the stage. It first reports how it was started.
PIPE = """
import json, os, socket, sys, threading
stage = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
stage.sendall(json.dumps({"started": sys.argv[2:], "environment": dict(os.environ)}).encode() + b"\\n")
def copy(read, write):
    try:
        while data := read():
            write(data)
    finally:
        os._exit(1)
threading.Thread(target=copy, args=(lambda: os.read(0, 65536), stage.sendall)).start()
copy(lambda: stage.recv(65536), lambda data: (sys.stdout.buffer.write(data), sys.stdout.buffer.flush()))
"""


def pipe_to(port):
    return [sys.executable, "-I", "-c", PIPE, str(port)]


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(what, happened):
    deadline = time.monotonic() + 120
    while not happened():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.03)


class Wire:
    """A connection. Iterating gives its lines, as bytes."""

    def __init__(self, connection):
        self.connection = connection
        self.lock = threading.Lock()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @classmethod
    def to(cls, port):
        return cls(socket.create_connection(("127.0.0.1", port)))

    def send(self, data):
        """Bytes go as they are, text as a line that ends in CRLF, and anything else as a line of JSON."""
        if not isinstance(data, bytes):
            data = (data + "\r\n" if isinstance(data, str) else json.dumps(data) + "\n").encode()
        with self.lock, contextlib.suppress(OSError):
            self.connection.sendall(data)

    def cut(self):
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def __iter__(self):
        with contextlib.suppress(OSError):
            yield from self.connection.makefile("rb")


class Port:
    """Calls `handle(wire)` on a thread for each connection. An exception is added to `faults`."""

    def __init__(self, handle, faults):
        listener = socket.create_server(("127.0.0.1", 0))
        self.number = listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"
        self.wires = []

        def serve(wire):
            try:
                handle(wire)
            except Exception:
                faults.append(traceback.format_exc())
            wire.cut()

        def accept():
            while True:
                self.wires.append(Wire(listener.accept()[0]))
                in_background(serve, self.wires[-1])

        in_background(accept)

    def drop(self):
        for wire in list(self.wires):
            wire.cut()


def relay(client, port, upward=lambda line: line, downward=lambda line: line):
    """Joins a client to a real server. Each function gives what to pass on in a line's place."""
    server = Wire.to(port)

    def copy(source, sink, change):
        for line in source:
            sink.send(change(line))
        sink.cut()

    in_background(copy, server, client, downward)
    copy(client, server, upward)


class Machine:
    """A scratch folder, and the real servers that run in it."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="habitus-stage-"))
        self.folder.chmod(0o755)
        self.processes = []

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def start(self, variable, arguments, is_up, **options):
        assert variable in os.environ, f"{variable} is not set; see .ci/counterparts/openchat.sh"
        log = self.folder / f"{variable}.log"
        with log.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen([os.environ[variable], *arguments], cwd=self.folder, **streams, **options)
        self.processes.append(process)
        try:
            wait_until(f"{variable} is up", lambda: process.poll() is not None or is_up())
            assert process.poll() is None, log.read_text()[-3000:]
        except BaseException:
            self.close()
            raise
        return process

    def certify(self):
        """Makes `ca.pem`, and `cert.pem` with `key.pem` for 127.0.0.1."""
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for rest in [
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            f"-subj /CN=server -keyout key.pem -out cert.pem {leaf}",
        ]:
            subprocess.run(f"{new} {rest}".split(), cwd=self.folder, check=True, capture_output=True)
        (self.folder / "key.pem").chmod(0o644)

    def close(self):
        for process in reversed(self.processes):
            process.terminate()
        for process in self.processes:
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Caller:
    """Posts to the bot's webhook in order, and tries each post until it is taken."""

    def __init__(self, faults):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.waiting = queue.Queue()
        in_background(self.work, faults)

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def queue(self, body, sign):
        self.waiting.put((body, sign))

    def work(self, faults):
        while True:
            (body, sign), status = self.waiting.get(), 503
            while status == 503:
                with contextlib.suppress(OSError, http.client.HTTPException):
                    status, text = self.request("POST", "/hook", body, sign())
                time.sleep(0.05 if status == 503 else 0)
            if status >= 300:
                faults.append(f"a signed post was answered with {status}: {text}")
