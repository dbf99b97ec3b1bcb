"""A learner's notes as numbered lines or, for a PDF, pages."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from common import Problem, read_text

PDF_SECONDS = 25
KINDS = {".md", ".markdown", ".txt", ".tex", ".rst", ".org", ".pdf"}


def unit_of(path: Path) -> str:
    return "page" if path.suffix.lower() == ".pdf" else "line"


def units(path: Path) -> list[str]:
    if not path.is_file():
        raise Problem(f"{path} is not a file")
    if unit_of(path) == "page":
        return pdf_text(path).removesuffix("\f").split("\f")
    return read_text(path).split("\n")


def pdf_text(path: Path) -> str:
    command = ["pdftotext", "-enc", "UTF-8", str(path.absolute()), "-"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=PDF_SECONDS, check=False)
    except FileNotFoundError:
        raise Problem(f"{path} needs pdftotext: apt install poppler-utils, or brew install poppler") from None
    except subprocess.TimeoutExpired:
        raise Problem(f"{path} could not be read in {PDF_SECONDS} seconds; split it") from None
    if done.returncode or not done.stdout.strip():
        raise Problem(f"{path} gives no text: it is a scan, is damaged or needs a password; ask for a photo")
    return done.stdout.decode(errors="replace")


def passages(path: Path) -> Iterator[tuple[int, str]]:
    """Each paragraph, in parts if it is long, with the number of its page or its first line."""
    if unit_of(path) == "page":
        for number, page in enumerate(units(path), 1):
            yield from ((number, text) for _, text in paragraphs(page.split("\n")))
    else:
        yield from paragraphs(units(path))


def paragraphs(lines: list[str]) -> Iterator[tuple[int, str]]:
    held: list[str] = []
    for number, line in enumerate([*lines, ""], 1):
        if held and (not line.strip() or len(held) == 6):
            yield number - len(held), "\n".join(held)
            held = []
        if line.strip():
            held.append(line)


def files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for parent, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if Path(name).suffix.lower() in KINDS)
