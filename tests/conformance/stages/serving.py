"""HTTP and WebSocket on loopback, from the standard library."""

import base64
import contextlib
import email.parser
import email.policy
import hashlib
import json
import socket
import struct
import threading
import traceback
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import garbling

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


class Server:
    """Calls `handle(request)` on a thread for each request.

    It returns a body (bytes, or anything else as JSON), `(status, body)` or `(status, body, headers)`; or None, once
    it has taken the connection over. An exception is added to `faults`, and answered with 500.
    """

    def __init__(self, handle, faults):
        self.sockets = set()
        sockets = self.sockets

        class Handler(Request):
            def handle(self):
                sockets.add(self.connection)
                with contextlib.suppress(OSError, EOFError):
                    super().handle()
                sockets.discard(self.connection)

            def serve(self):
                self.read_request()
                try:
                    answer = handle(self)
                except (OSError, EOFError):
                    answer = None
                except Exception:
                    faults.append(traceback.format_exc())
                    answer = 500, {}
                self.answer(answer)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self.http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}"
        threading.Thread(target=self.http.serve_forever, daemon=True).start()

    def drop(self):
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Request(BaseHTTPRequestHandler):
    """Has `command`, `route`, `query`, `headers` and `body`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_request(self):
        address = urllib.parse.urlsplit(self.path)
        self.route = urllib.parse.unquote(address.path)
        self.query = dict(urllib.parse.parse_qsl(address.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            self.body += self.rfile.read(size + 2)[:size]
            if not size:
                break

    def json(self):
        return json.loads(self.body or b"{}")

    def fields(self):
        """The fields of a JSON, URL-encoded or multipart body. A file is `(name, bytes)`."""
        kind = self.headers.get("Content-Type", "")
        if "urlencoded" in kind:
            return dict(urllib.parse.parse_qsl(self.body.decode()))
        if "multipart" not in kind:
            return self.json()
        head = f"Content-Type: {kind}\r\n\r\n".encode()
        fields = {}
        for part in email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + self.body).iter_parts():
            name, data = part.get_filename(), part.get_payload(decode=True)
            fields[part.get_param("name", header="content-disposition")] = (name, data) if name else data.decode()
        return fields

    def answer(self, answer):
        if answer is None:
            self.close_connection = True
            return
        status, body, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        if not isinstance(body, bytes):
            body = [body, *garbling.copies(body, 1)][-1]
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def websocket(self):
        """Accepts the upgrade. Read from the result until it ends, then return None."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        return WebSocket(self)

    def log_message(self, *_):
        pass


class WebSocket:
    """Iterating gives each message, as text or bytes, and answers pings."""

    def __init__(self, request):
        self.request = request
        self.lock = threading.Lock()
        self.open = True
        self.close_code = None

    def send(self, message):
        """Bytes go as a binary frame, text as it is, and anything else as JSON."""
        for each in [*garbling.copies(message, 30), message]:
            if isinstance(each, bytes):
                self.frame(BINARY, each)
            else:
                self.frame(TEXT, (each if isinstance(each, str) else json.dumps(each)).encode())

    def close(self, code=1000):
        self.frame(CLOSE, struct.pack(">H", code))

    def frame(self, kind, data):
        if len(data) < 126:
            size = bytes([len(data)])
        else:
            size = struct.pack(">BH", 126, len(data)) if len(data) < 65536 else struct.pack(">BQ", 127, len(data))
        with self.lock, contextlib.suppress(OSError, ValueError):
            self.request.wfile.write(bytes([0x80 | kind]) + size + data)

    def read(self, count):
        data = self.request.rfile.read(count)
        if len(data) < count:
            raise EOFError
        return data

    def __iter__(self):
        message, is_text = b"", True
        with contextlib.suppress(OSError, EOFError):
            while True:
                first, second = self.read(2)
                kind, size = first & 15, second & 127
                if size >= 126:
                    size = int.from_bytes(self.read(2 if size == 126 else 8), "big")
                mask = self.read(4)
                data = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.read(size)))
                if kind == CLOSE:
                    self.close_code = int.from_bytes(data[:2], "big")
                    self.frame(CLOSE, data[:2])
                    break
                if kind == PING:
                    self.frame(PONG, data)
                elif kind != PONG:
                    message, is_text = message + data, is_text if kind == 0 else kind == TEXT
                    if first & 0x80:
                        yield message.decode() if is_text else message
                        message = b""
        self.open = False
