// Markdown, from the trees that the daemon makes of it.

import { post } from "../core/api.js";
import { fill, foreign, h } from "../core/dom.js";
import { t } from "../core/i18n.js";

const REMEMBERED = 500;
/** In UTF-16 units, so that a batch stays within the route's limit in bytes. */
const LONGEST_BATCH = 600_000;
const PLAIN = new Set("p blockquote pre code ul ol li tr th td em strong del span br hr".split(" "));

const trees = new Map();
const underway = new Set();
let batch;

/** Texts that are asked for together go in one request. A text that cannot be rendered gives `null`. */
function treeOf(text) {
  if (text.length > LONGEST_BATCH) return Promise.resolve(null);
  if (!batch || batch.length + text.length > LONGEST_BATCH) {
    const fresh = (batch = { texts: [], length: 0 });
    fresh.trees = Promise.resolve().then(() => {
      if (batch === fresh) batch = null;
      return post("/v1/markdown", { texts: fresh.texts }).catch(() => []);
    });
  }
  const place = batch.texts.push(text) - 1;
  batch.length += text.length;
  return batch.trees.then((all) => all[place] ?? null);
}

const formula = (node) =>
  typeof node === "string" ? node : foreign("math", node[0], node[1], node.slice(2).map(formula));

function element(node, local) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...parts] = node;
  if (tag === "math") return attributes.display === "block" ? h("span.formula", formula(node)) : formula(node);
  const children = parts.map((part) => element(part, local));
  if (tag === "a") {
    const image = attributes.image && h("span.tag", t("Image, not loaded"));
    const link = { href: attributes.href, title: attributes.href, target: "_blank", rel: "noopener noreferrer" };
    return h("a", link, image, children.length ? children : attributes.href);
  }
  if (tag === "file") return local?.(attributes, children) ?? h("span", children);
  if (tag === "table") return h("div.scroller", { tabindex: 0 }, h("table", children));
  // A page has its own first two levels.
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 2)}`, children);
  return h(PLAIN.has(tag) ? tag : "span", { class: attributes.class, start: attributes.start }, children);
}

function show(node, text, tree, local) {
  fill(node, tree ? tree.map((part) => element(part, local)) : h("p.verbatim", text));
}

/** `local({path, image}, children)` may give an element for a link to a file. */
export function markdown(text, local) {
  const node = h("div.prose");
  show(node, text, trees.get(text), local);
  if (trees.has(text)) return node;
  const work = treeOf(text).then((tree) => {
    underway.delete(work);
    if (!tree) return;
    if (trees.size >= REMEMBERED) trees.delete(trees.keys().next().value);
    trees.set(text, tree);
    show(node, text, tree, local);
  });
  underway.add(work);
  return node;
}

/** For a text that is still growing: nothing is remembered, and the node keeps its old content until the new is ready. */
export async function renderInto(node, text) {
  show(node, text, await treeOf(text));
}

/** Waits until all Markdown asked for so far is in place. */
export const rendered = () => Promise.all(underway);
