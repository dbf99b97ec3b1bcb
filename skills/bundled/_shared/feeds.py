"""RSS, Atom and JSON Feed, as they are really published."""

from __future__ import annotations

import json
import re
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from html.entities import html5
from typing import NamedTuple
from urllib.parse import quote, urljoin
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from common import Problem, line, require
from fetch import is_url, load_text, shown
from pages import html_lines

SUMMARY_READ = 20_000


class Entry(NamedTuple):
    key: str
    title: str
    link: str
    summary: str
    published: datetime | None


class Feed(NamedTuple):
    title: str
    # Newest first.
    entries: list[Entry]


def moment(text: str) -> datetime | None:
    iso = re.sub(r"([+-]\d\d)(\d\d)$", r"\1:\2", re.sub(r"\.\d+", "", text.strip()).replace("Z", "+00:00"))
    try:
        at = datetime.fromisoformat(iso) if re.match(r"\d{4}-", iso) else parsedate_to_datetime(text)
    except (ValueError, TypeError):
        return None
    return at if at.tzinfo else at.replace(tzinfo=timezone.utc)


def entry(source: str, key: str, title: str, link: str, summary: str, published: str) -> Entry:
    try:
        address = quote(urljoin(source, link.strip()), safe="%/:=&?~#+!$,;@*") if link.strip() else ""
    except ValueError:
        address = ""
    summary = " ".join(html_lines(summary[:SUMMARY_READ]))
    address = address if is_url(address) else ""
    return Entry(f"{key} {link or title}", line(title or summary) or "(no title)", address, summary, moment(published))


def mended(xml: str) -> str:
    """Many feeds have HTML's entities, bare ampersands or control characters, which XML forbids."""

    def mend(found: re.Match[str]) -> str:
        if found[0].startswith("<") or (found[1] or "").startswith("#"):
            return found[0]
        known = html5.get(found[1] or "")
        return "".join(f"&#{ord(character)};" for character in known) if known else f"&amp;{found[1] or ''}"

    xml = re.sub(r"\A\s*<\?xml[^>]*>|[\x00-\x08\x0b\x0c\x0e-\x1f]", "", xml)
    return re.sub(r"<!\[CDATA\[[\s\S]*?(?:\]\]>|\Z)|&(#\d+;|#x[\da-fA-F]+;|\w{1,32};)?", mend, xml)


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def field(parent: Element, *names: str) -> str:
    """The first of these children that has any text."""
    for child in (child for name in names for child in parent if name_of(child) == name):
        if text := "".join(child.itertext()).strip():
            return " ".join(html_lines(text)) if name_of(child) == "title" and child.get("type") == "html" else text
    return ""


def from_xml(text: str, source: str) -> Feed:
    require("<!ENTITY" not in text.partition("<![CDATA[")[0], "it declares XML entities, which are refused")
    root = ElementTree.fromstring(mended(text).replace("<!ENTITY", "&lt;!ENTITY"))
    require(name_of(root) in ("rss", "feed", "rdf"), f"it starts with <{name_of(root)}>")
    entries = []
    for item in (element for element in root.iter() if name_of(element) in ("item", "entry")):
        links = (it.get("href") for it in item if name_of(it) == "link" and it.get("rel", "alternate") == "alternate")
        key = field(item, "guid", "id")
        link = next(filter(None, links), "") or field(item, "link") or (key if is_url(key) else "")
        summary = field(item, "description", "summary", "encoded", "content")
        published = field(item, "pubdate", "published", "date", "updated")
        entries.append(entry(source, key, field(item, "title"), link, summary, published))
    return Feed(field(next((it for it in root if name_of(it) == "channel"), root), "title"), entries)


def from_json(text: str, source: str) -> Feed:
    feed = json.loads(text)
    require(isinstance(feed.get("items"), list), "it has no list of `items`")
    entries = []
    for item in (item for item in feed["items"] if isinstance(item, dict)):
        item["summary"] = item.get("summary") or item.get("content_text") or item.get("content_html")
        parts = (str(item.get(name) or "") for name in ("id", "title", "url", "summary", "date_published"))
        entries.append(entry(source, *parts))
    return Feed(str(feed.get("title") or ""), entries)


def read_feed(source: str) -> Feed:
    text = load_text(source).strip()
    try:
        title, entries = (from_json if text.startswith("{") else from_xml)(text, source)
    except (ElementTree.ParseError, ValueError, RecursionError, Problem) as error:
        tags = (tag for tag in re.findall(r"<link\b[^<>]*>", text) if re.search(r"(rss|atom)\+xml|feed\+json", tag))
        offered = re.search(r"""href=["']([^"']+)""", next(tags, ""))
        fix = f"the page names this one: {line(offered[1])}" if offered else line(str(error))
        raise Problem(f"{shown(source)} is not an RSS, Atom or JSON feed ({fix})") from error
    entries.sort(key=lambda it: -it.published.timestamp() if it.published else 0)
    return Feed(line(title or shown(source), 80), entries)
