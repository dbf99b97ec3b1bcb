"""An IRC client, for the people on the IRC stages."""

import re
import threading

from .plumbing import Wire, in_background


class Person:
    """Adds `(name, text)` to `heard` for each message that it gets. `lines` has all that the server sent."""

    def __init__(self, port, name, heard, password="none"):
        self.wire, self.lines = Wire.to(port), []
        self.answered = threading.Semaphore(0)
        in_background(self.read, name, heard)
        self.wire.send(f"PASS {password}\r\nNICK {name}\r\nUSER {name} 0 * :{name}")
        assert self.answered.acquire(timeout=60), self.lines

    def read(self, name, heard):
        for line in (line.decode().rstrip("\r\n") for line in self.wire):
            self.lines.append(line)
            if line.startswith("PING"):
                self.wire.send("PONG" + line[4:])
            elif message := re.match(r":\S+ PRIVMSG \S+ :(.*)", line):
                heard.append((name, message[1]))
            elif re.match(r":\S+ (001|PONG) ", line):
                self.answered.release()

    def command(self, line):
        """Returns once the server has carried it out."""
        self.wire.send(f"{line}\r\nPING done")
        assert self.answered.acquire(timeout=60), self.lines
