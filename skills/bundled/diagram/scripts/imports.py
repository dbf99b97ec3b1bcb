"""Which parts of a codebase import which. It reads import lines, and runs nothing."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import decode, require

MOST_FILES = 50_000
BYTES_READ = 200_000
SKIPPED = {"node_modules", "target", "vendor", "venv", "dist", "build", "__pycache__"}
ENDINGS = {".py", ".rs", ".go", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"}


def source_files(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in SKIPPED and not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.suffix in ENDINGS and path.is_file())


def python_imports(text: str, here: str, package: str) -> Iterator[str]:
    for listed in re.findall(r"^[ \t]*import +([\w., ]+)", text, re.M):
        for name in re.findall(r"(?:^|,) *([\w.]+)", listed):
            yield name.removeprefix(f"{package}.").replace(".", "/")
    for dots, module, names in re.findall(r"^[ \t]*from +(\.*)([\w.]*) +import +(\([^)]*|.*)", text, re.M):
        base = posixpath.join(here, *[".."] * (len(dots) - 1)) if dots else ""
        for name in re.findall(r"(?:^|[,(])\s*(\w+|\*)", names):
            yield posixpath.join(base, *f"{module}.{name}".removeprefix(f"{package}.").split("."))


def rust_imports(text: str, here: str) -> Iterator[str]:
    root = "".join(f"{here}/".rpartition("src/")[:2])
    for use in re.findall(r"\bcrate::(\{[^;]*|[\w:]+)", re.sub(r"//.*", "", text)):
        # In `crate::{a::{b, c}, d}` only `a` and `d` start at the crate.
        names = re.findall(r"\w[\w:]*", re.sub(r"\{[^{}]*\}", "", use[1:])) if use.startswith("{") else [use]
        yield from (root + name.replace("::", "/") for name in names)


def go_imports(text: str) -> Iterator[str]:
    for block in re.findall(r"^import\s*(\([^)]*|.*)", text, re.M):
        # A module's own packages are its address and then a folder, so every tail is tried.
        for parts in (name.split("/") for name in re.findall(r'"([^"]+)"', block)):
            yield from ("/".join(parts[start:]) for start in range(1, len(parts)))


def imports_of(path: Path, top: Path) -> Iterator[str]:
    with path.open("rb") as file:
        text = decode(file.read(BYTES_READ), str(path), "--lossy")
    here = posixpath.dirname(path.relative_to(top).as_posix())
    if path.suffix == ".py":
        return python_imports(text, here, top.resolve().name)
    if path.suffix == ".rs":
        return rust_imports(text, here)
    if path.suffix == ".go":
        return go_imports(text)
    found = re.findall(r"""\b(?:from|import|require)[ (]*['"](\.[^'"\n]*)['"]""", text)
    return (posixpath.join(here, re.sub(r"\.[cm]?[jt]sx?$", "", name)) for name in found)


def graph(top: Path, depth: int) -> str:
    modules: dict[Path, str] = {}
    for path in source_files(top):
        modules[path] = path.relative_to(top).with_suffix("").as_posix()
        require(len(modules) <= MOST_FILES, f"{top} has over {MOST_FILES} source files; name a folder inside it")
    require(modules, f"{top} has no Python, Rust, JavaScript, TypeScript or Go files")

    def part(module: str) -> str:
        return "/".join(module.split("/")[:depth])

    sizes = Counter(map(part, modules.values()))
    edges: Counter[tuple[str, str]] = Counter()
    for path, module in modules.items():
        targets = {part(posixpath.normpath(target)) for target in imports_of(path, top)}
        edges.update((part(module), target) for target in targets if target in sizes and target != part(module))

    def quoted(name: str) -> str:
        return json.dumps(name, ensure_ascii=False)

    lines = [f"  {quoted(name)};  // files: {count}" for name, count in sorted(sizes.items())]
    lines += [f"  {quoted(a)} -> {quoted(b)};  // importing files: {count}" for (a, b), count in sorted(edges.items())]
    return "\n".join(["digraph {", "  node [shape=box];", *lines, "}"])
