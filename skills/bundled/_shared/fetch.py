"""Reading a source, which is a file or an http(s) URL."""

from __future__ import annotations

import http.client
import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
import zlib
from pathlib import Path
from urllib.parse import quote, urlsplit

from common import LARGEST_INPUT, Problem, charset_option, decode, line, read_bytes, require

SECONDS = 60


class Down(Problem):
    """It may come back. A job is tried again after this status."""

    status = 75


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://", "webcal://"))


def shown(source: str) -> str:
    """Without the login and the query, which may hold a key."""
    return re.sub(r"(?<=://)[^/]*@", "", source).partition("?")[0] if is_url(source) else source


def load(source: str) -> tuple[bytes, str | None]:
    """The bytes, and their encoding if the server named one."""
    if not is_url(source):
        return read_bytes(Path(source).expanduser()), None
    url = quote(re.sub(r"(?i)^webcal:", "https:", source), safe="%/:=&?~#+!$,;'@()*[]")
    if "HABITUS_RUN_SOCKET" in os.environ:
        return through_habitus(url), None
    try:
        require(urlsplit(url).username is None, f"{shown(url)}: a URL cannot hold a login")
        return download(url)
    except urllib.error.HTTPError as error:
        kind = Down if error.code in (408, 429) or error.code >= 500 else Problem
        raise kind(f"{shown(url)} answered HTTP {error.code}") from error
    except (ValueError, http.client.InvalidURL) as error:
        raise Problem(f"{shown(url)} is not a usable URL") from error
    except (OSError, http.client.HTTPException, zlib.error) as error:
        raise Down(f"{shown(url)} cannot be reached: {line(str(error))}") from error


def download(url: str) -> tuple[bytes, str | None]:
    request = urllib.request.Request(url, headers={"User-Agent": "Mozilla/5.0 (compatible; Habitus)"})
    body, deadline = bytearray(), time.monotonic() + SECONDS
    with urllib.request.urlopen(request, timeout=SECONDS) as response:
        is_packed = response.headers.get("Content-Encoding") == "gzip"
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        while chunk := response.read1(1 << 16):
            body += unpacker.decompress(chunk, LARGEST_INPUT + 1) if is_packed else chunk
            require(len(body) <= LARGEST_INPUT, f"{shown(url)} is larger than the limit of {LARGEST_INPUT >> 20} MB")
            if time.monotonic() > deadline:
                raise TimeoutError(f"it took over {SECONDS} s")
        if getattr(response, "length", None):
            raise ConnectionError("the download was cut short")
        return bytes(body), response.headers.get_content_charset()


def through_habitus(url: str) -> bytes:
    """A habit has no network of its own."""
    done = subprocess.run(["habitus", "tool", "web_extract", json.dumps({"url": url})], capture_output=True)
    if done.returncode != 0:
        raise Down(line(done.stderr.decode(errors="replace")).removeprefix("error: "))
    return done.stdout


def load_text(source: str) -> str:
    data, served = load(source)
    return text_of(data, served, source)


def text_of(data: bytes, served: str | None, source: str) -> str:
    return decode(data, shown(source), "--markup", *charset_option(served))
