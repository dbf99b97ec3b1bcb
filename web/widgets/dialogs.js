// Dialogs and passing messages. All editing happens in a dialog, where no update of the page can disturb it.

import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refreshAll } from "../core/live.js";
import { button, code, inline, notice } from "./basics.js";

const TOAST_MS = 6000;
let lastId = 0;

export const toasts = h("div.toasts", { "aria-live": "polite" });

/** An error stays until it is closed. */
export function toast(text, { failed, action } = {}) {
  const close = button(t("Close"), () => node.remove(), { icon: "close", kind: "quiet", bare: true });
  const accept = () => {
    node.remove();
    return action.run();
  };
  const offer = action && button(action.label, accept, { kind: "quiet" });
  const node = h(
    `div.toast${failed ? ".bad" : ""}`,
    { role: failed ? "alert" : null },
    h("span", inline(text)),
    offer,
    close,
  );
  fill(toasts, node);
  if (!failed) setTimeout(() => node.remove(), action ? 3 * TOAST_MS : TOAST_MS);
}

/** Makes a change, says how it went, and brings the page up to date. */
export async function act(change, done) {
  try {
    await change();
    if (done) toast(done);
  } catch (error) {
    toast(error.message, { failed: true });
  }
  await refreshAll();
}

export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("div.hint", { id: `${control.id}-hint` }, hint),
  );
}

/**
 * It closes when `submit` is through, unless that returns `false`. If `submit` throws, the dialog stays as it is, with
 * the cause. `submit` gets `{say, relabel}`, to show something above the buttons and to rename the main one.
 */
export function dialog({ title, body, confirm, cancel = t("Cancel"), submit, done, danger, wide, extra }) {
  const [id, remark] = [`dialog-${++lastId}`, h("div.remark", { role: "alert" })];
  const main = h(`button.button.${danger ? "danger" : "primary"}`, { type: "submit" }, confirm);
  const controls = {
    say: (content) => fill(remark, content).scrollIntoView({ block: "nearest" }),
    relabel: (text) => fill(main, text),
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (main.ariaBusy) return;
    main.ariaBusy = "true";
    try {
      if ((await submit(controls)) === false) return;
      node.close();
      if (done) toast(done);
      await refreshAll();
    } catch (error) {
      controls.say(notice("bad", inline(error.message)));
    } finally {
      main.ariaBusy = null;
    }
  };
  const footer = h("footer", extra, h("span.gap"), cancel && button(cancel, () => node.close()), main);
  const form = h("form", { onsubmit }, h("h2", { id }, title), h("div.body", body, remark), footer);
  const node = h(`dialog${wide ? ".wide" : ""}`, { "aria-labelledby": id, onclose: () => node.remove() }, form);

  let typed = false;
  node.addEventListener("input", (event) => (typed ||= event.target.matches("textarea")));
  node.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    if (event.key !== "Escape" || !typed || event.isComposing) return;
    // One stray key must not cost what was typed.
    event.preventDefault();
    controls.say(notice("warn", t("You have unsaved changes. Cancel discards them.")));
  });
  document.body.append(node);
  node.showModal();
  if (!form.querySelector("input, textarea, select")) main.focus();
  return node;
}

export const ask = ({ text, ...rest }) => dialog({ body: h("p", inline(text)), danger: true, ...rest });

/**
 * Edits a text that is based on `base`. `save(text, base)` is refused with 409 if there is something newer; then
 * `latest()` gives that as `{text, base}`, and saving again replaces it knowingly.
 */
export function editText({ title, label, text, base, save, latest, confirm = t("Save"), done, prose }) {
  const area = h(`textarea${prose ? "" : ".source"}`, {
    value: text,
    rows: prose ? 4 : 20,
    required: true,
    spellcheck: String(!!prose),
  });
  const submit = async ({ say, relabel }) => {
    // A text area has only line feeds, whatever it was given.
    const typed = text.includes("\r\n") ? area.value.replaceAll("\n", "\r\n") : area.value;
    try {
      await save(typed, base);
    } catch (error) {
      if (error.status !== 409 || !latest) throw error;
      const newer = await latest();
      base = newer.base;
      relabel(t("Replace the newer text"));
      say([
        notice(
          "warn",
          t("Not saved: this was changed in the meantime. Your text is kept above, and the newer one is below."),
        ),
        code(newer.text),
      ]);
      return false;
    }
  };
  dialog({ title, body: field(label, area), confirm, submit, done, wide: !prose });
  if (prose) return;
  area.setSelectionRange(0, 0);
  area.scrollTo(0, 0);
}
