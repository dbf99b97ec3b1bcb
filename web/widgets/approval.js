// An approval or a question that a turn waits for.

import { path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { button, code, inline } from "./basics.js";
import { act } from "./dialogs.js";

export function approval(asked, session, onsettled) {
  // It may have been settled in another tab, which leaves nothing to do here either.
  const unlessGone = (error) => error.status === 404 || Promise.reject(error);
  const address = path`/v1/sessions/${session}/approvals/${asked.id}`;
  const reply = (body) => act(() => post(address, body).catch(unlessGone).then(onsettled));
  if (asked.type === "approval") {
    const choice = (label, decision, kind) => button(label, () => reply({ decision }), { kind });
    return h(
      "div.asking",
      { role: "group", "aria-label": t("Allow this?") },
      h("strong", t("Allow this?")),
      code(asked.action),
      h("p.muted", inline(asked.rule)),
      h(
        "div.actions",
        choice(t("Allow once"), "once", "primary"),
        choice(t("For this session"), "session"),
        choice(t("Always"), "always"),
        choice(t("Deny"), "deny"),
      ),
    );
  }
  const input = h("input", { "aria-label": t("Your answer"), placeholder: t("Your answer"), required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    reply({ text: input.value });
  };
  return h(
    "div.asking",
    { role: "group", "aria-label": t("A question for you") },
    h("strong.verbatim", asked.text),
    asked.choices.length > 0 &&
      h(
        "div.actions",
        asked.choices.map((text) => button(text, () => reply({ text }))),
      ),
    h("form.actions", { onsubmit }, input, h("button.button.primary", t("Answer"))),
  );
}
