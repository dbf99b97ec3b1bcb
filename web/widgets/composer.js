// Where a message is typed, and its files are gathered.

import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { button } from "./basics.js";
import { toast } from "./dialogs.js";
import { fileChip } from "./messages.js";

const MOST_FILES = 20;
/** In base64 this stays within the daemon's usual limit on a request. */
const MOST_BYTES = 20_000_000;
const LARGEST_IMAGE = 5_000_000;

/** What was typed in each chat and not sent, for as long as the page is open. */
const drafts = new Map();

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {
      onload: () => resolve(reader.result),
      onerror: () => reject(reader.error),
    });
    reader.readAsDataURL(file);
  });
}

/** Pictures go to the model as they are. Other files are saved where its tools can read them. */
async function encode(chosen) {
  const [images, files] = [[], []];
  for (const file of chosen) {
    const url = await dataUrl(file);
    if (/^image\/(png|jpeg|gif|webp)$/.test(file.type) && file.size <= LARGEST_IMAGE) images.push(url);
    else files.push({ name: file.name, data: url.split(";base64,")[1] ?? "" });
  }
  return { images, files };
}

export class Composer {
  #files = [];
  #chips = h("div.attachments");
  #send;
  #stop;
  #input;

  constructor({ key, send, stop }) {
    [this.key, this.#send] = [key, send];
    const onkeydown = (event) => {
      // Enter also ends a word in a Chinese input method, and a phone has no Shift to go with it.
      const isPlain = event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
      if (isPlain && matchMedia("(hover: hover)").matches) {
        event.preventDefault();
        this.#submit();
      }
      if (event.key === "Escape" && this.busy && !event.isComposing) stop();
    };
    const take = (event, files) => {
      if (!files.length) return;
      event.preventDefault();
      this.#add(files);
    };
    this.#input = h("textarea", {
      rows: 1,
      autofocus: true,
      value: drafts.get(key) ?? "",
      placeholder: t("Message Habitus"),
      "aria-label": t("Message"),
      onkeydown,
      oninput: () => drafts.set(this.key, this.#input.value),
      onpaste: (event) => take(event, event.clipboardData.files),
    });
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.#add(picker.files);
      picker.value = "";
    });
    this.#stop = button(t("Stop"), stop, { icon: "stop", bare: true });
    this.busy = false;
    this.node = h(
      "div.composer",
      { ondragover: (event) => event.preventDefault(), ondrop: (event) => take(event, event.dataTransfer.files) },
      this.#chips,
      h(
        "div.box",
        button(t("Attach files"), () => picker.click(), { icon: "attach", kind: "quiet", bare: true }),
        picker,
        this.#input,
        this.#stop,
        button(t("Send"), () => this.#submit(), { icon: "send", kind: "primary", bare: true }),
      ),
    );
  }

  get busy() {
    return !this.#stop.hidden;
  }

  set busy(busy) {
    this.#stop.hidden = !busy;
  }

  #add(files) {
    const all = [...this.#files, ...files];
    if (all.length > MOST_FILES || all.reduce((bytes, file) => bytes + file.size, 0) > MOST_BYTES) {
      return toast(t("A message holds at most {n} files, and 20 MB in all.", { n: MOST_FILES }), { failed: true });
    }
    this.#show(all);
  }

  #show(files) {
    this.#files = files;
    const drop = (file) =>
      button(t("Remove {name}", file), () => this.#show(files.filter((it) => it !== file)), {
        icon: "close",
        kind: "quiet",
        bare: true,
      });
    fill(
      this.#chips,
      files.map((file) => fileChip(file.name, drop(file))),
    );
  }

  /** A message that could not be sent comes back. */
  async #submit() {
    const [text, files] = [this.#input.value.trim(), this.#files];
    if (!text && !files.length) return;
    this.#input.value = "";
    drafts.delete(this.key);
    this.#show([]);
    try {
      await this.#send({ text, ...(await encode(files)) });
    } catch (error) {
      this.#input.value = [text, this.#input.value].filter(Boolean).join("\n");
      this.#show([...files, ...this.#files]);
      toast(error.message, { failed: true });
    }
  }
}
