// Lets the reader move about in the graph, by mouse, touch or keys.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { paint } from "./graph_painting.js";

const CLOSEST = 3.2;
const FARTHEST = 0.05;
const PAN = 60;
/** A large graph opens on this many of its busiest clusters. */
const OPENING = 9;

export class GraphCanvas {
  #graph = { nodes: [], edges: [], clusters: [] };
  /** The point in the middle, and pixels to a unit. */
  #view = { x: 0, y: 0, scale: 1 };
  #moved = false;
  #pointers = new Map();
  #dragged = 0;
  #frame;
  #hovered;
  #selected;
  #matches;

  constructor(signal, onselect) {
    const label = t("The graph. Arrow keys move, and plus and minus zoom. The list beside it holds the same things.");
    this.node = h("canvas", {
      tabindex: 0,
      role: "img",
      "aria-label": label,
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#pointers.delete(event.pointerId),
      onpointercancel: (event) => this.#pointers.delete(event.pointerId),
      onpointerleave: () => this.#hover(null),
      onclick: (event) => this.#dragged < 6 && onselect(this.#nodeAt(event)),
      onkeydown: (event) => this.#key(event),
    });
    const onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400), event);
    };
    this.node.addEventListener("wheel", onwheel, { passive: false });
    const observers = [
      new ResizeObserver(() => (this.#moved ? this.#redraw() : this.reset())),
      new MutationObserver(() => this.#redraw()),
    ];
    observers[0].observe(this.node);
    observers[1].observe(document.documentElement, { attributes: true });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#redraw(), { signal });
    signal.addEventListener("abort", () => observers.forEach((observer) => observer.disconnect()));
  }

  show(graph) {
    this.#graph = graph;
    if (!this.#moved) this.reset();
  }

  /** `matches` is a set of nodes, or `null` for all. */
  highlight(selected, matches) {
    [this.#selected, this.#matches] = [selected, matches];
    this.#redraw();
  }

  reset() {
    this.fit(this.#graph.clusters.slice(0, OPENING));
    this.#moved = false;
  }

  /** Brings some clusters or nodes into view; by default, everything. */
  fit(circles = this.#graph.clusters) {
    const { clientWidth: width, clientHeight: height } = this.node;
    if (!circles.length || !width) return;
    const edge = (axis, sign) => sign * Math.max(...circles.map((circle) => sign * circle[axis] + circle.radius));
    const [left, right, top, bottom] = [edge("x", -1), edge("x", 1), edge("y", -1), edge("y", 1)];
    const scale = Math.min((width - 60) / (right - left), (height - 90) / (bottom - top), CLOSEST);
    this.#change({ x: (left + right) / 2, y: (top + bottom) / 2, scale });
  }

  approach({ x, y }) {
    this.#change({ x, y, scale: Math.max(this.#view.scale, 1.8) });
  }

  /** The point under the pointer, if one is given, stays where it is. */
  zoom(factor, pointer) {
    const { x, y, scale: old } = this.#view;
    const scale = Math.min(CLOSEST, Math.max(FARTHEST, old * factor));
    const fixed = pointer ? this.#pointAt(pointer) : { x, y };
    this.#change({ x: fixed.x - ((fixed.x - x) * old) / scale, y: fixed.y - ((fixed.y - y) * old) / scale, scale });
  }

  #pan(right, down) {
    const { x, y, scale } = this.#view;
    this.#change({ x: x + right / scale, y: y + down / scale, scale });
  }

  #change(view) {
    [this.#view, this.#moved] = [view, true];
    this.#redraw();
  }

  #pointAt({ clientX, clientY }) {
    const [box, { x, y, scale }] = [this.node.getBoundingClientRect(), this.#view];
    return { x: x + (clientX - box.left - box.width / 2) / scale, y: y + (clientY - box.top - box.height / 2) / scale };
  }

  #nodeAt(pointer) {
    const { x, y } = this.#pointAt(pointer);
    const gap = (node) => Math.hypot(node.x - x, node.y - y) - node.radius;
    const near = this.#graph.nodes.filter((node) => gap(node) < 10 / this.#view.scale);
    return near.sort((a, b) => gap(a) - gap(b))[0];
  }

  #press(event) {
    this.node.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    this.#dragged = 0;
  }

  #move(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return this.#hover(this.#nodeAt(event));
    const other = [...this.#pointers.values()].find((pointer) => pointer !== last);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (other) this.zoom(apart(event, other) / Math.max(apart(last, other), 1), other);
    else this.#pan(last.clientX - event.clientX, last.clientY - event.clientY);
    this.#dragged += apart(event, last);
    this.#pointers.set(event.pointerId, event);
  }

  #hover(node) {
    if (node === this.#hovered) return;
    this.#hovered = node;
    this.node.style.cursor = node ? "pointer" : "";
    this.#redraw();
  }

  #key(event) {
    const pan = { ArrowLeft: [-PAN, 0], ArrowRight: [PAN, 0], ArrowUp: [0, -PAN], ArrowDown: [0, PAN] }[event.key];
    const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key];
    if (event.ctrlKey || event.metaKey || !(pan || factor)) return;
    event.preventDefault();
    if (pan) this.#pan(...pan);
    else this.zoom(factor);
  }

  #redraw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      paint(this.node, this.#graph, this.#view, {
        hovered: this.#hovered,
        selected: this.#selected,
        matches: this.#matches,
      });
    });
  }
}
