"""Text from learners and drafts from models, made safe to store and show."""

from __future__ import annotations

import json
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import common
from common import Problem

LARGEST_INPUT = 1 << 20
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")


def clean(text: str) -> str:
    """With plain line ends, and nothing that could drive a terminal."""
    return CONTROL.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def read(path: Path) -> str:
    """A file's text, or that of stdin for `-`."""
    if str(path) == "-":
        data = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    else:
        with path.open("rb") as file:
            data = file.read(LARGEST_INPUT + 1)
    if len(data) > LARGEST_INPUT:
        raise Problem(f"{path} is over the limit of 1 MiB; shorten it")
    return clean(common.decode(data, str(path)))


def write(path: Path, text: str) -> None:
    data = (text.rstrip("\n") + "\n").encode()
    if not path.is_file() or path.read_bytes() != data:
        common.write(path, data)


def one_line(text: str) -> str:
    return " ".join(text.split())


def plain(text: str) -> str:
    """For comparing: the width of characters and the spacing do not count."""
    return one_line(unicodedata.normalize("NFKC", text))


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


def parse_json(text: str) -> Any:
    try:
        return json.loads(re.sub(r"\A```\w*\n|\n```\Z", "", text.strip()), strict=False)
    except (ValueError, RecursionError) as error:
        raise Problem(f"that is not valid JSON: {error}") from None


def text_in(draft: Any, key: str, most: int, where: str = "the draft") -> str:
    """A field that must be text of at most this many bytes."""
    value = draft.get(key) if isinstance(draft, dict) else None
    text = clean(str(value)).strip() if type(value) in (str, int, float) else ""
    if not text:
        raise Problem(f"{where} needs `{key}`, as text")
    if len(text.encode()) > most:
        raise Problem(f"`{key}` in {where} has {len(text.encode())} bytes; shorten it to {most}")
    return text


def list_in(draft: Any, key: str, least: int, most: int, where: str = "the draft") -> list[Any]:
    value = draft.get(key) if isinstance(draft, dict) else None
    if not isinstance(value, list) or not least <= len(value) <= most:
        raise Problem(f"{where} needs `{key}`, as a list of {least if least == most else f'{least} to {most}'}")
    return value
