// A unified diff, file by file.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";

const MOST_LINES = 3000;

/** Hunks are read by their stated lengths, so that a changed line which looks like a header is not taken for one. */
function parse(text) {
  const files = [];
  let [oldLine, newLine, oldLeft, newLeft] = [0, 0, 0, 0];
  for (const line of text.split("\n")) {
    const [file, sign] = [files.at(-1), line[0]];
    const hunk = line.match(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/);
    if (sign === "\\") continue;
    if (oldLeft > 0 || newLeft > 0) {
      const [old, now] = [sign === "+" ? null : (oldLeft--, oldLine++), sign === "-" ? null : (newLeft--, newLine++)];
      file.lines.push({ sign, text: line.slice(1), number: now ?? old });
    } else if (hunk && file) {
      [oldLine, oldLeft, newLine, newLeft] = hunk.slice(1).map((number) => Number(number ?? 1));
      if (file.lines.length) file.lines.push({ gap: true });
    } else if (line.startsWith("--- ")) {
      files.push({ name: line.slice(4).replace(/^a\//, ""), lines: [] });
    } else if (line.startsWith("+++ ") && file) {
      if (line !== "+++ /dev/null") file.name = line.slice(4).replace(/^b\//, "");
    } else if (line) {
      files.push({ name: line, lines: [] });
    }
  }
  return files;
}

function lineOf({ sign, text, number, gap }) {
  if (gap) return h("div.gap", { "aria-hidden": true }, "⋯");
  const [tag, spoken] = { "+": ["ins", t("Added")], "-": ["del", t("Removed")] }[sign] ?? ["span"];
  return h(
    `div.${tag}`,
    h("span.number", { "aria-hidden": true }, number),
    h("span.sign", { "aria-hidden": true }, sign === "-" ? "−" : sign),
    h(tag, spoken && h("span.unseen", `${spoken}: `), text),
  );
}

function fileOf({ name, lines }) {
  const count = (sign) => lines.filter((line) => line.sign === sign).length;
  const tally = lines.length > 0 && h("span", h("span.plus", `+${count("+")}`), " ", h("span.minus", `−${count("-")}`));
  const rest = lines.length - MOST_LINES;
  const cut = rest > 0 && h("div.gap", t("{n} more line is not shown.|{n} more lines are not shown.", { n: rest }));
  return h("div.diff", h("header", h("span", name), tally), lines.slice(0, MOST_LINES).map(lineOf), cut);
}

export function diff(text) {
  const files = parse(text);
  return files.length ? files.map(fileOf) : h("p.muted", t("No file changes."));
}

/** One whole text in place of another. Either may be `null`. */
export function replacement(name, before, after) {
  const side = (sign, text) => text?.split("\n").map((line) => ({ sign, text: line })) ?? [];
  return fileOf({ name, lines: [...side("-", before), ...side("+", after)] });
}
