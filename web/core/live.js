// Parts of a page that keep themselves up to date.

import { failure } from "../widgets/basics.js";
import { rendered } from "../widgets/markdown.js";
import { follow } from "./api.js";
import { h, swap } from "./dom.js";

const listeners = new Set();

/** The life of one view: what it waits for before it is shown, and a signal for when it is left. */
export class Scope {
  #controller = new AbortController();
  signal = this.#controller.signal;
  pending = [];

  /** Calls `refresh` whenever one of the topics changes, and after any change made from this page. */
  on(topics, refresh) {
    const listener = { topics, refresh };
    listeners.add(listener);
    this.signal.addEventListener("abort", () => listeners.delete(listener));
  }

  close() {
    this.#controller.abort();
  }
}

export const refreshAll = () => Promise.all([...listeners].map((listener) => listener.refresh()));

/** One run at a time. Calls during a run are served by one more run after it. */
export function coalesced(work) {
  let running, again;
  const run = async () => {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= run());
  };
}

/** An element that shows `draw(await load())`. It has `refresh()` to load again and `redraw()` to only draw. */
export function region(scope, topics, load, draw) {
  const node = h("div.region");
  let data, shown;
  node.redraw = async () => {
    if (shown === undefined) return;
    const content = draw(data);
    await rendered();
    swap(node, content);
  };
  node.refresh = coalesced(async () => {
    try {
      data = await load();
    } catch (error) {
      // While the daemon is away, what was last known is more use than an error.
      if (error.status === 0 && shown !== undefined) return;
      shown = undefined;
      return swap(node, failure(error, node.refresh));
    }
    const fresh = JSON.stringify(data);
    if (fresh === shown) return;
    shown = fresh;
    await node.redraw();
  });
  scope.on(topics, node.refresh);
  scope.pending.push(node.refresh());
  return node;
}

/** Listens only while the tab is in view: a browser has just six connections for all its tabs on one host. */
function whileVisible(signal, listen) {
  let current;
  const update = () => {
    current?.abort();
    current = new AbortController();
    if (!document.hidden) listen(AbortSignal.any([signal, current.signal]));
  };
  document.addEventListener("visibilitychange", update, { signal });
  update();
}

export function watchDaemon(signal, setOnline) {
  const hear = ({ topics }) => {
    setOnline(true);
    for (const listener of listeners) if (listener.topics.some((topic) => topics.includes(topic))) listener.refresh();
  };
  whileVisible(signal, (visible) =>
    follow(
      () => "/v1/changes",
      visible,
      hear,
      () => setOnline(false),
    ),
  );
}
