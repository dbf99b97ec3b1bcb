"""The size of the browser's outline against the HTML, on installed documentation, and whether it keeps every control.

The controls are counted independently: a second Chromium gives each page's accessibility tree, and every control in
that must be matched, by name, with an entry of its own in the outline. A `<summary>` is matched by kind instead, since
the tree puts the names of all the links inside it in its own. The model is scripted.

Usage: browser_outline.py BINARY [PAGE.html ...]
"""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

from harness import Json, Request, ScriptedModel, Server, call, scratch_world, text

TARGET = 0.10
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
RUST_PAGES = [
    "std/index.html",
    "std/vec/struct.Vec.html",
    "std/fs/struct.File.html",
    "book/ch04-01-what-is-ownership.html",
    "reference/items/traits.html",
    "cargo/reference/manifest.html",
    "rust-by-example/error/result.html",
]
OTHER_PAGES = [
    "/usr/lib/node_modules/npm/docs/output/commands/npm-install.html",
    "/usr/share/doc/qemu-utils/qemu-img.html",
    "/usr/share/doc/libjs-underscore/index.html",
]
CONTROL_ROLES = {
    *("link", "button", "checkbox", "radio", "switch", "textbox", "searchbox", "combobox", "listbox", "slider"),
    *("spinbutton", "tab", "menuitem", "treeitem", "DisclosureTriangle", "DisclosureTriangleGrouped"),
    *("doc-noteref", "doc-backlink"),
}
FOLD = "<summary>"
ENTRY = re.compile(r"\[\d+ (?:([a-z-]+):(?: |(?=\])))?(.*?)\](?=(?:(?!\[\d+ )[^\]\n])*(?:\[\d+ |\n|$))")
STATE = re.compile(r' (= ".*|\((checked|selected|open|disabled)\))')
NEXT_PAGE = re.compile(r"\n\[Characters \d+ to \d+ of \d+\. For more, give offset=(\d+)\.\]")


def documentation(roots: set[Path]) -> Server:
    """Serves the files under `roots` at their own paths."""

    class Files(SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            file = Path(os.path.normpath(re.split("[?#]", path)[0]))
            return str(file) if any(file.is_relative_to(root) for root in roots) else ""

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Server(Files)


def outline_of(binary: Path, url: str) -> str:
    """All the pages of the outline that the model is given."""
    parts: list[str] = []

    def respond(request: Request) -> Json:
        last = request.body["messages"][-1]
        if last["role"] != "tool":
            return call("browser", action="navigate", url=url)
        more = NEXT_PAGE.search(last["content"])
        # What follows is the runtime's mark for outside text.
        parts.append(last["content"][: more.start()] if more else last["content"].rstrip().rsplit("\n", 1)[0])
        return call("browser", action="outline", offset=int(more[1])) if more else text("done")

    config = f"web: {{allow_private: 127.0.0.1, only: 127.0.0.1}}\nbrowser: {{args: ['{NO_LOOKUPS}']}}"
    with scratch_world(binary, ScriptedModel(respond), config) as world:
        world.json("run", "--no-learn", "open it")
        # Chromium holds this lock until it has finished with the folder.
        with open(world.home / "browser/profile-1.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
    return "".join(parts)


class Witness:
    """A Chromium that shares no code with the outline."""

    def __init__(self, profile: str) -> None:
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", NO_LOOKUPS]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags += ["--window-size=1280,900", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread = b""
        self.session: Json = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")

    def wait_for(self, key: str, value: object) -> Json:
        assert self.process.stdout
        while True:
            while b"\0" not in self.unread:
                self.unread += self.process.stdout.read(1 << 20) or sys.exit("Chromium has closed")
            raw, self.unread = self.unread.split(b"\0", 1)
            if (message := dict(json.loads(raw))).get(key) == value:
                return message

    def call(self, method: str, **params: Any) -> Json:
        assert self.process.stdin
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        return dict(self.wait_for("id", 1)["result"])

    def controls(self, url: str) -> list[str]:
        """The name of each control that a screen reader would offer."""
        self.call("Page.navigate", url=url)
        self.wait_for("method", "Page.loadEventFired")
        self.call("Runtime.evaluate", expression="new Promise(end => setTimeout(end, 500))", awaitPromise=True)
        nodes = [node for node in self.call("Accessibility.getFullAXTree")["nodes"] if not node["ignored"]]
        found = [(node["role"]["value"], node) for node in nodes if node["role"]["value"] in CONTROL_ROLES]
        return [FOLD if role.startswith("Disclosure") else node["name"]["value"] for role, node in found]


def letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def unmatched(controls: list[str], outline: str) -> list[str]:
    """The controls left over when each entry of the outline has been spent on at most one."""
    entries: Counter[str] = Counter()
    for kind, name in ENTRY.findall(outline):
        entries[FOLD if kind in ("open", "closed") else letters(STATE.sub("", name))] += 1

    def spend(entry: str | None) -> bool:
        if entry is None or entries[entry] == 0:
            return False
        entries[entry] -= 1
        return True

    def alike(name: str) -> str | None:
        """The outline shortens long names, and names a control that has no text by its title or address."""
        unspent = (entry for entry, count in entries.items() if count and entry != FOLD)
        similar = (entry for entry in unspent if name[:40] in entry or (entry and entry in name))
        return max(similar, key=len, default=None)

    left = [name for name in controls if not spend(name if name == FOLD else letters(name))]
    left.sort(key=lambda name: -len(letters(name)))
    return [name for name in left if name == FOLD or not spend(alike(letters(name)))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("pages", type=Path, nargs="*")
    arguments = parser.parse_args()
    if not shutil.which("chromium"):
        parser.error("install chromium")
    rust = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()) / "share/doc/rust/html"
    pages = [page.absolute() for page in arguments.pages] or [*(rust / p for p in RUST_PAGES), *map(Path, OTHER_PAGES)]
    if missing := [str(page) for page in pages if not page.is_file()]:
        parser.error(f"not installed: {', '.join(missing)}; name other pages")
    site = documentation({rust, Path("/usr/share/javascript"), *(page.parent for page in pages)})

    print(f"{'page':48}{'HTML':>9}{'outline':>9}{'share':>7}{'controls':>10}{'lost':>6}")
    rows = []
    with tempfile.TemporaryDirectory() as profile:
        witness = Witness(profile)
        with witness.process:
            for page in pages:
                outline, controls = (
                    outline_of(arguments.binary, f"{site.url}{page}"),
                    witness.controls(f"{site.url}{page}"),
                )
                html, size, lost = page.stat().st_size, len(outline.encode()), unmatched(controls, outline)
                rows.append((html, size, len(controls), len(lost)))
                name = "/".join(page.parts[-3:])[-47:]
                print(
                    f"{name:48}{html:9}{size:9}{size / html:7.1%}{len(controls):10}{len(lost):6}", *lost[:5], flush=True
                )
            witness.session = {}
            witness.call("Browser.close")
    html, size, count, lost_count = map(sum, zip(*rows, strict=True))
    print(f"{'all':48}{html:9}{size:9}{size / html:7.1%}{count:10}{lost_count:6}")
    print(f"{sum(row[1] < TARGET * row[0] for row in rows)} of {len(rows)} pages are under {TARGET:.0%} on their own")
    return 0 if size < TARGET * html and not lost_count else 1


if __name__ == "__main__":
    sys.exit(main())
