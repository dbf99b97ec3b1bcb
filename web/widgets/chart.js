// A bar chart. Screen readers get the same figures as a table.

import { fill, h } from "../core/dom.js";

/** The least round figure, with a round half, that is not below `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= value && top % 2 === 0);
}

/**
 * `points` are `{label, bars: [{value, tone}], note, href}`, with a bar for each of `series` (names).
 * `legend` is `[name, tone]` pairs, and `reference` a `{value, label}` drawn as a line.
 */
export function chart({ title, series, points, legend, format, reference }) {
  const top = ceiling(
    Math.max(reference?.value ?? 0, ...points.flatMap((point) => point.bars.map((bar) => bar.value))),
  );
  const share = (value) => `${(100 * Math.max(value, 0)) / top}%`;
  const tip = h("div.tip", { hidden: true });
  const column = (point, place) => {
    const onpointerenter = () => {
      const lines = point.bars.map((bar, at) =>
        h("div", h(`i.swatch.${bar.tone}`), series[at], h("b", format(bar.value))),
      );
      fill(tip, h("strong", point.label), lines, point.note && h("small", point.note)).hidden = false;
      const isLeft = place < points.length / 2;
      tip.style.left = isLeft ? `${(100 * (place + 1)) / points.length}%` : "auto";
      tip.style.right = isLeft ? "auto" : `${100 - (100 * place) / points.length}%`;
    };
    const bars = point.bars.map((bar) => h(`i.${bar.tone}`, { style: { height: share(bar.value) } }));
    return h(
      point.href ? "a.column" : "div.column",
      { href: point.href, tabindex: point.href && -1, onpointerenter },
      bars,
    );
  };
  const line = reference && h("div.reference", { style: { bottom: share(reference.value) } });
  const plot = h("div.plot", { onpointerleave: () => (tip.hidden = true) }, points.map(column), line, tip);
  const ends = new Set([0, Math.floor((points.length - 1) / 2), points.length - 1]);
  const table = h(
    "table",
    h("caption", title),
    h(
      "tr",
      h("td"),
      series.map((name) => h("th", { scope: "col" }, name)),
    ),
    points.map((point) =>
      h(
        "tr",
        h("th", { scope: "row" }, point.label, " ", point.note),
        point.bars.map((bar) => h("td", format(bar.value))),
      ),
    ),
  );
  const keys = [...legend, ...(reference ? [[`${reference.label} (${format(reference.value)})`, "dashed"]] : [])];
  return h(
    "div.chart",
    h(
      "div.legend",
      keys.map(([name, tone]) => h("span", h(`i.swatch.${tone}`), name)),
    ),
    h(
      "div.frame",
      { "aria-hidden": true },
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", format(value))),
      ),
      plot,
      h(
        "div.axis",
        [...ends].map((place) => h("span", points[place].label)),
      ),
    ),
    h("div.unseen", table),
  );
}
