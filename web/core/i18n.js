// The page's language. English is the source, and each other language is a table keyed by it.

import zh from "../locales/zh.js";
import { stored } from "./dom.js";

export const LANGUAGES = { en: "English", "zh-CN": "简体中文" };

export function language() {
  const chosen = stored.get("language");
  if (chosen in LANGUAGES) return chosen;
  const preferred = navigator.languages.find((tag) => /^(en|zh)\b/.test(tag));
  return preferred?.startsWith("zh") ? "zh-CN" : "en";
}

/** For dates and numbers, which also follow the reader's region. */
export function locale() {
  return language() === "en" ? (navigator.languages.find((tag) => /^en(-[A-Z]{2})?$/.test(tag)) ?? "en") : language();
}

/** The daemon's own words, translated if they are one of its fixed phrases. */
export function said(text) {
  return language() === "zh-CN" && Object.hasOwn(zh, text) ? zh[text] : text;
}

/** Fills in `{name}` slots. In `one|many`, the value `n` chooses. */
export function t(text, values = {}) {
  const forms = said(text).split("|");
  const show = (value) => (typeof value === "number" ? value.toLocaleString(locale()) : value);
  return forms.at(values.n === 1 ? 0 : -1).replace(/\{(\w+)\}/g, (_, name) => show(values[name]));
}
