"""What every helper needs: errors, text as people save it, whole writes, and the frame of a check."""

from __future__ import annotations

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

LARGEST_INPUT = 50 << 20
SILENT = "[SILENT]"
BOMS = [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")]


class Problem(Exception):
    """Its message names the cause and the fix."""

    status = 1


class Saved(NamedTuple):
    """A file's text with plain line ends, and how to write it back."""

    text: str
    bom: bytes = b""
    encoding: str = "utf-8"
    line_end: str = "\n"

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + text.replace("\n", self.line_end).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise Problem(
                f"the file is in {self.encoding}, which cannot hold the new text; save it as UTF-8"
            ) from error


def decode(data: bytes, name: str, declared: str | None = None) -> Saved:
    """Goes by the BOM, then by the declared encoding, then UTF-8, then GBK or Windows-1252."""
    marked = [(bom, encoding) for bom, encoding in BOMS if data.startswith(bom)]
    # Chinese makes long runs of high bytes, whereas accented letters come in ones and twos.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", data[:65536])]
    is_chinese = sum(length for length in runs if length >= 4) * 2 > sum(runs)
    guesses = (declared, "utf-8", "gb18030" if is_chinese else None, "cp1252")
    for bom, encoding in marked or [(b"", encoding) for encoding in guesses if encoding]:
        try:
            text = data[len(bom) :].decode(encoding)
        except (UnicodeError, LookupError):
            continue
        if "\0" not in text:
            line_end = "\r\n" if "\r\n" in text else "\n"
            return Saved(text.replace("\r\n", "\n").replace("\r", "\n"), bom, encoding, line_end)
    raise Problem(f"{name} is not text in a known encoding; save it as UTF-8")


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise Problem(f"there is no file {path}")
    if path.stat().st_size > LARGEST_INPUT:
        raise Problem(f"{path} is larger than the limit of {LARGEST_INPUT >> 20} MB")
    return path.read_bytes()


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path)).text


def read_stdin() -> str:
    return decode(sys.stdin.buffer.read(LARGEST_INPUT), "the input").text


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
