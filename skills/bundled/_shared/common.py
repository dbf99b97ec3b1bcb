"""What every helper needs: errors, text as people save it, whole writes, and the frame of a check."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any

LARGEST_INPUT = 50 << 20
SILENT = "[SILENT]"


class Problem(Exception):
    """Its message names the cause and the fix."""

    status = 1


def habitus_text(arguments: list[str], data: bytes, name: str) -> bytes:
    """Runs `habitus text`, which knows encodings so that no helper has to."""
    program = os.environ.get("HABITUS_PROGRAM", "habitus")
    try:
        done = subprocess.run(["habitus", "text", *arguments], executable=program, input=data, capture_output=True)
    except OSError as error:
        raise Problem(f"{name} needs `habitus text`, which cannot be run; save it as plain UTF-8") from error
    cause = line(done.stderr.decode(errors="replace"), 400).removeprefix("error: ")
    require(done.returncode == 0, f"{name}: {cause}")
    return done.stdout


def decode(data: bytes, name: str, *options: str) -> str:
    """Text with plain line ends, however it was saved. `options` are those of `habitus text decode`."""
    # UTF-8 needs no conversion, and a process for each of a vault's 50,000 notes would take minutes.
    if b"\0" not in data and not any(option.startswith("--charset") for option in options):
        with contextlib.suppress(UnicodeDecodeError):
            return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    return habitus_text(["decode", *options], data, name).decode()


def charset_option(charset: str | None) -> list[str]:
    """For `decode`, from the name that a server or a mail header gave."""
    return [f"--charset={line(charset)}"] if charset and charset not in ("utf-8", "us-ascii") else []


def encode_like(path: Path, text: str) -> bytes:
    """An edit of a file's text, with the encoding, BOM and line ends that the file has."""
    if read_bytes(path) == read_text(path).encode():
        return text.encode()
    return habitus_text(["encode", f"--like={path}"], text.encode(), str(path))


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise Problem(f"there is no file {path}")
    if path.stat().st_size > LARGEST_INPUT:
        raise Problem(f"{path} is larger than the limit of {LARGEST_INPUT >> 20} MB")
    return path.read_bytes()


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def read_stdin() -> str:
    return decode(sys.stdin.buffer.read(LARGEST_INPUT), "the input")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise Problem(f"{path} is damaged ({error}); delete it to start afresh") from error


def write(path: Path, data: str | bytes, mode: int = 0o666) -> None:
    """Whole or not at all. An existing file keeps its permissions."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def line(text: str, longest: int = 200) -> str:
    """Outside text as part of one line, where it can be neither a MEDIA: line nor a terminal's escape code."""
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text).split())
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def links_in(text: str) -> set[str]:
    return {link.rstrip(".,;:!?*_") for link in re.findall(r"https?://[^\s<>\"'`|()\[\]，。）]+", text)}


def now() -> datetime:
    """The time that the run was due, in a script, and else the machine's."""
    due = os.environ.get("HABITUS_RUN_TIME")
    return datetime.fromisoformat(due.replace("Z", "+00:00")) if due else datetime.now().astimezone()


def day(text: str) -> date:
    """For argparse. It takes a whole time too."""
    return date.fromisoformat(text[:10])


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise Problem(f"`{text}` is not a regular expression: {error}") from error


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Problem(fault)


def labelled(answer: str, label: str) -> list[str]:
    """The values of an answer's lines such as `Folder: PATH`, with or without Markdown around them."""
    found = re.findall(rf"^[ \t>*_-]*{label}[*_]*[:：](?:\*\*)?[ \t]*(.+)$", answer, re.MULTILINE | re.IGNORECASE)
    return [value.strip().strip("`") for value in found]


def run(main: Callable[[], None], check: Callable[[str], None]) -> None:
    """Runs the helper or, for `scripts/check`, tests the answer on stdin."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-B", "-X", "utf8", *sys.argv])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        if sys.argv[1:] == ["--check"]:
            answer = read_stdin().strip()
            require(answer, "the answer is empty")
            require(not answer.startswith("[FAILED]"), "the answer reports a failure")
            check(answer)
        else:
            main()
    except (Problem, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, Problem) else 1)
