#!/usr/bin/env python3
"""Renders a diagram, and saves it only if that worked."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import imports
from common import Problem, encode_like, labelled, read_bytes, read_stdin, read_text, require, run, write

LONGEST_SOURCE = 50_000
SECONDS = 120
DOT = re.compile(
    r'\A(?:\s|//.*\n|#.*\n|/\*[\s\S]*?\*/)*(?:strict\s+)?(?:digraph\b|graph\s*(?:"[^"]*"|\w+)?\s*\{)', re.I
)
# Habitus's sandbox holds the browser, whose own cannot start inside it. A drawing needs no network.
BROWSER_FLAGS = [
    "--no-sandbox",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def mermaid_command(scratch: Path) -> list[str]:
    require(shutil.which("mmdc"), "mmdc is missing: write DOT, or run `npm install -g @mermaid-js/mermaid-cli`")
    settings: dict[str, object] = {"args": BROWSER_FLAGS, "headless": True}
    browsers = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if browser := os.environ.get("PUPPETEER_EXECUTABLE_PATH") or next(browsers, None):
        settings["executablePath"] = browser
    (scratch / "browser.json").write_text(json.dumps(settings))
    return ["mmdc", "--quiet", "--puppeteerConfigFile", "browser.json", "--input", "source.mmd"]


def render(source: str, language: str, kind: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / f"source.{language}").write_bytes(source.encode())
        if language == "dot":
            require(shutil.which("dot"), "dot is missing: run `apt install graphviz` or `brew install graphviz`")
            command = ["dot", f"-T{kind}", "source.dot"]
        else:
            command = mermaid_command(scratch)
        picture = scratch / f"picture.{kind}"
        try:
            done = subprocess.run(
                [*command, "-o", picture.name],
                cwd=scratch,
                env={**os.environ, "XDG_CONFIG_HOME": folder},
                capture_output=True,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Problem(f"it did not render in {SECONDS} s; draw fewer nodes") from None
        # What follows the message is the renderer's own stack.
        said = re.split(r"\n\s+at |\nParser\d*\.", done.stderr.decode(errors="replace"))[0].strip()
        require(done.returncode == 0 and picture.exists(), f"it does not render, so nothing was saved:\n{said[:1500]}")
        return picture.read_bytes()


def seal(source: str) -> str:
    """Ends the picture, and ties it to the source that it was rendered from."""
    return f"<!-- rendered from {hashlib.sha256(source.strip().encode()).hexdigest()[:16]} -->"


def with_diagram(text: str, name: str, body: str) -> str:
    opening, closing = f"<!-- diagram: {name} -->", f"<!-- end of diagram: {name} -->"
    block = f"{opening}\n\n{body}\n\n{closing}"
    before, opened, rest = text.partition(opening)
    if not opened:
        gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        return f"{text}{gap}{block}\n"
    require(closing in rest, f"the note has lost the line `{closing}`; put it back, or use another name")
    return before + block + rest.partition(closing)[2]


def save(name: str, note: Path | None, folder: Path | None, png: bool) -> None:
    require(re.fullmatch(r"\w[\w -]{0,79}", name), "a name has only letters, digits, spaces and hyphens")
    source = re.sub(r"\A```\w*\n|\n```\Z", "", read_stdin().strip())
    require(0 < len(source) <= LONGEST_SOURCE, f"give a diagram of at most {LONGEST_SOURCE} characters on stdin")
    language = "dot" if DOT.match(source) else "mmd"
    stem = (folder or (note.parent if note else Path()) / "diagrams") / name
    svg = stem.with_suffix(".svg")
    is_ours = not svg.exists() or b"<!-- rendered from " in read_bytes(svg)
    require(is_ours, f"{svg} is there already, and is no diagram of this skill; use another name")

    picture = render(source, language, "svg")
    require(language != "dot" or b'class="node"' in picture, "the diagram has no nodes")
    outputs = {
        stem.with_suffix(f".{language}"): f"{source}\n".encode(),
        svg: picture + f"\n{seal(source)}\n".encode(),
    }
    # A picture from an earlier run must not be left showing the old diagram.
    if png or (svg.exists() and stem.with_suffix(".png").exists()):
        outputs[stem.with_suffix(".png")] = render(source, language, "png")
    if note:
        link = f"![{name}]({quote(os.path.relpath(svg, note.parent))})"
        body = link if language == "dot" else f"```mermaid\n{source}\n```"
        outputs[note] = encode_like(note, with_diagram(read_text(note), name, body))
    for path, data in outputs.items():
        write(path, data)
    print(f"It renders. Saved {', '.join(map(str, outputs))}.\nDiagram: {svg}")
    if png:
        print(f"MEDIA:{stem.with_suffix('.png')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    saving = commands.add_parser("save", help="render DOT or Mermaid from stdin, and save it")
    saving.add_argument("name")
    saving.add_argument("--note", type=Path, help="a Markdown note to show it in")
    saving.add_argument("--folder", type=Path, help="where its files go")
    saving.add_argument("--png", action="store_true")
    mapping = commands.add_parser("imports", help="print which parts of a codebase use which, as DOT")
    mapping.add_argument("folder", type=Path)
    mapping.add_argument("--depth", type=int, default=1, choices=range(1, 9))
    given = parser.parse_args()
    if given.command == "save":
        save(given.name, given.note, given.folder, given.png)
    else:
        print(imports.graph(given.folder, given.depth))


def check(answer: str) -> None:
    pictures = [Path(value).expanduser() for value in labelled(answer, "Diagram")]
    require(pictures, "the answer has no line `Diagram: PATH`")
    for picture in pictures:
        drawn = read_text(picture)
        sources = [path for path in map(picture.with_suffix, [".dot", ".mmd"]) if path.exists()]
        is_proven = "<svg" in drawn and any(seal(read_text(source)) in drawn for source in sources)
        require(is_proven, f"{picture} was not rendered from the source beside it")


if __name__ == "__main__":
    run(main, check)
