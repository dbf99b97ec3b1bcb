// Runs in each frame, in a world of its own: the page's scripts can neither see nor change it.
globalThis.habitus ??= (() => {
  const NAME_CHARS = 60;
  const SNIPPET_CHARS = 160;
  const SCREEN_TEXT_CHARS = 800;
  const MOST_OPTIONS = 12;
  const ROLES = new Set(("link button checkbox radio switch tab menuitem menuitemcheckbox menuitemradio option " +
    "combobox listbox textbox searchbox slider spinbutton treeitem").split(" "));
  const SKIPPED = new Set(["script", "style", "noscript", "template", "head"]);
  const NOT_TYPED_IN = new Set(["checkbox", "radio", "file", "submit", "button", "reset", "image"]);
  const SET_DIRECTLY = new Set(["date", "time", "datetime-local", "month", "week", "color", "range"]);

  const elements = new Map();
  const numbers = new WeakMap();
  let highest = 0;

  const squeeze = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const clip = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
  const isRendered = (element) => element.checkVisibility() || getComputedStyle(element).display === "contents";

  function childrenOf(node) {
    const assigned = node.assignedNodes?.() ?? [];
    if (assigned.length) return assigned;
    if (node.localName === "details" && !node.open) return node.querySelectorAll(":scope > summary");
    return (node.shadowRoot ?? node).childNodes;
  }

  // What an element is by its tag or role, if that is a control.
  function declaredKind(element) {
    const tag = element.localName;
    const role = element.getAttribute("role");
    if (ROLES.has(role)) return role;
    if (tag === "a") return element.hasAttribute("href") || element.hasAttribute("xlink:href") ? "link" : null;
    if (tag === "input") return ["submit", "reset", "image"].includes(element.type) ? "button" : element.type;
    if (["button", "select", "textarea"].includes(tag)) return tag;
    if (tag === "summary") return element.parentElement?.open ? "open" : "closed";
    if (element.isContentEditable && !element.parentElement?.isContentEditable) return "editor";
    if (element.controls === true) return tag;
    // A styled label often stands in for a hidden checkbox.
    if (tag === "label" && element.control && !element.control.checkVisibility({ visibilityProperty: true })) {
      return element.control.type ?? "button";
    }
    return null;
  }

  function looksClickable(element, style, parentStyle) {
    if (element === document.body || element.control) return false;
    const pointer = style.cursor === "pointer" && parentStyle?.cursor !== "pointer";
    return pointer || element.hasAttribute("onclick") || (element.hasAttribute("tabindex") && element.tabIndex >= 0);
  }

  // An element's text, without that of the controls inside it.
  function ownText(element) {
    let text = "";
    for (const child of childrenOf(element)) {
      if (child.nodeType === Node.TEXT_NODE) text += child.data;
      if (child.nodeType !== Node.ELEMENT_NODE || SKIPPED.has(child.localName)) continue;
      if (!isRendered(child) || declaredKind(child)) continue;
      const gap = getComputedStyle(child).display.startsWith("inline") ? "" : " ";
      text += gap + (child.getAttribute("aria-label") || child.getAttribute("alt") || ownText(child)) + gap;
    }
    return text;
  }

  function nameOf(element, text) {
    const attribute = (name) => squeeze(element.getAttribute(name));
    const ids = attribute("aria-labelledby").split(" ");
    return squeeze(ids.map((id) => element.getRootNode().getElementById(id)?.textContent ?? "").join(" ")) ||
      attribute("aria-label") || squeeze([...(element.labels ?? [])].map(ownText).join(" ")) || text ||
      (["submit", "reset", "button"].includes(element.type) && (attribute("value") || element.type)) ||
      attribute("alt") || attribute("title") || attribute("placeholder") || attribute("name") ||
      squeeze(element.querySelector("title")?.textContent ?? element.querySelector("[title]")?.title) ||
      squeeze(element.innerText) || attribute("href");
  }

  function stateOf(element, limit) {
    let state = "";
    if (element.localName === "select") {
      const options = [...element.options].map((option) => clip(squeeze(option.label), NAME_CHARS));
      const most = limit > NAME_CHARS ? options.length : MOST_OPTIONS;
      const more = options.length > most ? `|… ${options.length} in all` : "";
      state = ` = ${JSON.stringify(options[element.selectedIndex] ?? "")} of ${options.slice(0, most).join("|")}${more}`;
    } else if (element.matches("input, textarea") && element.value && !NOT_TYPED_IN.has(element.type)) {
      state = element.type === "password" ? " = (hidden)" : ` = ${JSON.stringify(clip(element.value, limit))}`;
    }
    if ((element.control ?? element).checked || element.ariaChecked === "true") state += " (checked)";
    if (element.ariaSelected === "true" || element.ariaPressed === "true") state += " (selected)";
    if (element.ariaExpanded === "true") state += " (open)";
    if (element.matches(":disabled") || element.ariaDisabled === "true") state += " (disabled)";
    return state;
  }

  // Every control and heading; and either all the text, or the start of what is on the screen.
  function outline(next, allText) {
    highest = Math.max(highest, next - 1);
    const limit = allText ? 400 : NAME_CHARS;
    const lines = [];
    let line = "";
    let budget = SCREEN_TEXT_CHARS;
    let lineBudget = SNIPPET_CHARS;
    let leftOut = false;

    function endLine() {
      if (/[^\s|#]/.test(line)) lines.push(line.replace(/^[\s|]+|[\s|]+$/g, ""));
      line = "";
      lineBudget = SNIPPET_CHARS;
    }

    function isOnScreen(node) {
      const range = new Range();
      range.selectNode(node);
      const box = range.getBoundingClientRect();
      return box.bottom > 0 && box.top < innerHeight && box.right > 0 && box.left < innerWidth;
    }

    function addText(node, { important, style }) {
      if (allText && style.whiteSpace === "pre") return void (line += node.data);
      let text = node.data.replace(/\s+/g, " ");
      if (line.endsWith(" ")) text = text.trimStart();
      if (allText) return void (line += text);
      if (!text.trim()) return void (line += line.endsWith("]") ? "" : text);
      const room = important ? lineBudget : Math.min(lineBudget, budget);
      const shown = room > 0 && (important || isOnScreen(node)) ? clip(text, room) : "";
      leftOut ||= shown !== text;
      line += shown;
      lineBudget -= shown.length;
      if (!important) budget -= shown.length;
    }

    function addControl(element, kind, text) {
      if (!numbers.has(element)) {
        numbers.set(element, ++highest);
        elements.set(highest, new WeakRef(element));
      }
      const label = (kind === "link" ? "" : `${kind}: `) + clip(nameOf(element, text), limit);
      line += `[${numbers.get(element)} ${label.trim()}${stateOf(element, limit)}]`;
    }

    function walk(node, outer) {
      if (node.nodeType === Node.TEXT_NODE) {
        if (!outer.named && outer.style.visibility === "visible") addText(node, outer);
        return;
      }
      if (node.nodeType !== Node.ELEMENT_NODE || SKIPPED.has(node.localName) || !isRendered(node)) return;
      const style = getComputedStyle(node);
      const inner = { ...outer, style };
      const level = /^h([1-6])$/.exec(node.localName)?.[1];
      const isCell = style.display === "table-cell";
      const isInline = /^(inline|contents|ruby)/.test(style.display) && node.localName !== "br";
      const breaks = !isInline && !isCell && !outer.inHeading && !outer.named;
      if (breaks) endLine();
      if (level && !outer.named) line += "#".repeat(level) + " ";
      inner.inHeading ||= Boolean(level);
      inner.important ||= Boolean(level) || node.matches("[role=alert], [role=status], [role=alertdialog], dialog");

      const kind = declaredKind(node) ?? (!outer.named && looksClickable(node, style, outer.style) && "click");
      const holdsValue = node.matches("select, textarea");
      if (kind && style.visibility === "visible") {
        const text = holdsValue ? "" : squeeze(ownText(node));
        // A whole region may be clickable. Its text and headings are then more than a name.
        inner.named = text.length <= limit || (!allText && kind !== "click");
        addControl(node, kind, inner.named ? text : clip(text, 20));
      } else if (node.control?.checkVisibility()) {
        inner.named = true;
      } else if (allText && node.localName === "img" && node.alt && !outer.named) {
        line += `(image: ${squeeze(node.alt)})`;
      }
      if (node.useMap) {
        const map = [...document.querySelectorAll("map")].find((map) => `#${map.name}` === node.useMap);
        for (const area of map?.querySelectorAll("area[href]") ?? []) addControl(area, "link", "");
      }
      if (!holdsValue) for (const child of childrenOf(node)) walk(child, inner);
      if (isCell && line && !line.endsWith("| ")) line += " | ";
      if (breaks) endLine();
    }

    const root = document.body ?? document.documentElement;
    if (root && innerWidth > 0 && innerHeight > 0) walk(root, {});
    endLine();
    return { title: document.title, text: lines.join("\n").toWellFormed(), next: highest + 1, leftOut };
  }

  function find(number) {
    const element = elements.get(number)?.deref();
    return element?.isConnected ? element : null;
  }

  function reach(number) {
    const element = find(number);
    if (element.matches(":disabled")) throw new Error("that control is disabled");
    element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    return element;
  }

  // Where a mouse would hit the control. If there is no such place, it is clicked from here.
  function click(number) {
    const element = reach(number);
    if (element.localName === "select") throw new Error("use `type` with the text of an option");
    if ((element.control ?? element).type === "file") throw new Error("the browser cannot upload files");
    for (const box of window === top ? element.getClientRects() : []) {
      const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
      const hit = element.getRootNode().elementFromPoint(x, y);
      const other = hit?.closest("a[href], button, input");
      if (element.contains(hit) && (other === element || !element.contains(other))) return { x, y };
    }
    element.focus();
    element.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, composed: true }));
    return null;
  }

  // True if the control now has the focus and its old text is selected; false if it has been set from here.
  function prepareTyping(number, text) {
    const element = reach(number);
    if (element.readOnly) throw new Error("that field is read-only");
    if (NOT_TYPED_IN.has(element.type) || element.localName === "a") throw new Error("that is not a field; use `click`");
    element.focus();
    if (element.localName === "select") {
      const [options, wanted] = [[...element.options], squeeze(text).toLowerCase()];
      const option = options.find((option) => squeeze(option.label).toLowerCase() === wanted) ??
        options.find((option) => option.value === text);
      if (!option) throw new Error(`its options are: ${clip(options.map((option) => option.label).join("|"), 2000)}`);
      option.selected = true;
    } else if (SET_DIRECTLY.has(element.type)) {
      element.value = text;
      if (text && !element.value) throw new Error(`that is not a valid ${element.type}; write it like 2027-01-31 or 14:30`);
    } else {
      if (element.select) element.select();
      else if (element.isContentEditable) getSelection().selectAllChildren(element);
      else throw new Error("that is not a field; click it, and then type with no `ref`");
      return true;
    }
    for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, { bubbles: true }));
    return false;
  }

  // Applications often scroll a pane, not the window.
  function scroll(direction) {
    const scrolls = (element) =>
      element.scrollHeight > element.clientHeight && /auto|scroll/.test(getComputedStyle(element).overflowY);
    let pane = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
    while (pane && !scrolls(pane)) pane = pane.parentElement;
    if (!pane || pane === document.body || pane === document.documentElement) pane = window;
    pane.scrollBy({ top: direction * 0.85 * (pane.clientHeight ?? innerHeight), behavior: "instant" });
  }

  return {
    outline, click, prepareTyping, scroll,
    has: (number) => find(number) !== null,
    show: (number) => find(number).scrollIntoView({ block: "center", behavior: "instant" }),
    focus: (number) => reach(number).focus(),
  };
})();
