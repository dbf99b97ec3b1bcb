"""A bridge that only passes lines between the daemon and the test, which listens on the given loopback port."""

import os
import socket
import sys
import threading


def to_test(test: socket.socket) -> None:
    while data := os.read(0, 1 << 16):
        test.sendall(data)
    os._exit(0)


def main() -> None:
    test = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    test.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=to_test, args=(test,), daemon=True).start()
    while data := test.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    os._exit(1)


main()
