"""Where each loose file of a folder should go."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from common import now, require

MOST_FILES = 50_000
DUPLICATES = "Duplicates"
TYPES = {
    "Documents": "pdf doc docx odt rtf txt md pages epub tex ppt pptx odp key",
    "Spreadsheets": "csv tsv xls xlsx ods numbers",
    "Images": "jpg jpeg png gif webp heic svg bmp tif tiff raw cr2 nef dng psd avif",
    "Audio": "mp3 m4a wav flac ogg opus aac",
    "Video": "mp4 mov mkv avi webm m4v",
    "Archives": "zip tar gz tgz bz2 xz zst 7z rar",
    "Installers": "dmg pkg deb rpm exe msi appimage iso apk",
    "Code": "py js ts rs go c h cpp java rb sh sql json yaml yml toml xml html css ipynb",
}
FOLDER_OF = {f".{ending}": name for name, endings in TYPES.items() for ending in endings.split()}
LEFT_ALONE = [".*", "~$*", "*.part", "*.crdownload", "*.download", "*.tmp", "*.desktop", "desktop.ini", "thumbs.db"]


class Move(NamedTuple):
    name: str
    target: str
    # The file's size and time, which show whether it is still the one that was planned for.
    size: int
    modified: int


class Wishes(NamedTuple):
    by: str
    rules: list[tuple[str, str]]
    keep: list[str]
    older_than: int


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.casefold(), pattern.casefold())


def digest(path: Path) -> bytes:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hasher.update(chunk)
    return hasher.digest()


def copies(files: dict[Path, os.stat_result]) -> set[Path]:
    """All but one of each set of equal files. The shortest name stays, so `a (1).pdf` is the copy."""
    sizes, seen, found = Counter(it.st_size for it in files.values()), set(), set()
    for path in sorted(files, key=lambda it: (len(it.name), it.name)):
        if files[path].st_size and sizes[files[path].st_size] > 1 and os.access(path, os.R_OK):
            content = digest(path)
            found |= {path} if content in seen else set()
            seen.add(content)
    return found


def subfolder(path: Path, modified: float, wishes: Wishes) -> str | None:
    ruled = next((name for name, pattern in wishes.rules if matches(path.name, pattern)), None)
    if ruled or wishes.by == "none":
        return ruled
    if wishes.by == "month":
        return f"{datetime.fromtimestamp(modified):%Y/%m}"
    return FOLDER_OF.get(path.suffix.lower(), "Other")


def plan(folder: Path, wishes: Wishes) -> list[Move]:
    entries = sorted(folder.iterdir())
    require(len(entries) <= MOST_FILES, f"{folder} has over {MOST_FILES} entries")
    # A browser keeps an empty file under the final name while it downloads.
    unfinished = {path.stem for path in entries if path.suffix == ".part"}
    files = {
        path: path.lstat()
        for path in entries
        if path.is_file() and not path.is_symlink() and path.name not in unfinished
        if not any(matches(path.name, pattern) for pattern in LEFT_ALONE + wishes.keep)
    }
    newest = now().timestamp() - wishes.older_than * 86_400
    repeated, taken, moves = copies(files), set(), []
    for path, status in files.items():
        place = subfolder(path, status.st_mtime, wishes)
        if place is None or (wishes.older_than and status.st_mtime > newest):
            continue
        place = DUPLICATES if path in repeated else place
        target, number = f"{place}/{path.name}", 1
        while target.casefold() in taken or os.path.lexists(folder / target):
            number += 1
            target = f"{place}/{path.stem} ({number}){path.suffix}"
        taken.add(target.casefold())
        moves.append(Move(path.name, target, status.st_size, status.st_mtime_ns))
    return moves
