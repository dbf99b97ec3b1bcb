// Paints the graph. A label is drawn only where there is room for it, so labels never overlap at any scale.

import { t } from "../core/i18n.js";

const MOST_LABELS = 140;
const LONGEST_LABEL = 26;
/** Below this scale, only what is labelled is drawn in full. */
const FAR = 0.45;
/** With more edges than this, those between clusters are drawn only for the node in hand. */
const MANY_EDGES = 200;
const COLOURS = ["text", "muted", "surface", "sunken", "line-strong", "accent", "blue", "amber", "bad", "violet"];
const NODE_COLOURS = { kind: "blue", memory: "violet", active: "accent", trial: "amber", quarantined: "bad" };

/** A canvas cannot read a style sheet's colours, which depend on the theme, but an element can. */
function palette(element) {
  const colour = (name) => {
    element.style.color = `var(--${name})`;
    return [name, getComputedStyle(element).color];
  };
  return Object.fromEntries(COLOURS.map(colour));
}

export function paint(canvas, graph, view, { hovered, selected, matches }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `500 12px ${getComputedStyle(canvas).fontFamily}`;
  const { scale } = view;
  const focus = hovered ?? selected;
  const scene = {
    pen,
    width,
    height,
    scale,
    focus,
    selected,
    colours: palette(canvas),
    isFar: scale < FAR,
    lit: focus ? new Set([focus, ...focus.links.map((link) => link.other)]) : matches,
    place: ({ x, y }) => [width / 2 + (x - view.x) * scale, height / 2 + (y - view.y) * scale],
    size: (node) => Math.max(node.radius * Math.min(scale, Math.sqrt(scale)), 1.6),
  };
  const isInView = (node) => scene.place(node).every((at, axis) => at > -20 && at < [width, height][axis] + 20);
  const visible = graph.nodes.filter(isInView);
  const labels = placeLabels(scene, visible, graph.clusters.filter(isInView));

  pen.fillStyle = scene.colours.sunken;
  for (const cluster of graph.clusters) pen.fill(circle(scene.place(cluster), cluster.radius * scale));
  paintEdges(scene, graph.edges);
  paintNodes(scene, visible, new Set(labels.map(({ node }) => node)));
  paintLabels(scene, labels);
}

function circle([x, y], radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

/** Each type has a shape as well as a colour. */
function shape(type, [x, y], radius) {
  if (type === "skill") return circle([x, y], radius);
  const reach = 1.3 * radius;
  if (type === "memory") return new Path2D(`M${x} ${y - reach}L${x + reach} ${y}L${x} ${y + reach}L${x - reach} ${y}z`);
  const path = new Path2D();
  path.roundRect(x - radius, y - radius, 2 * radius, 2 * radius, radius / 2.5);
  return path;
}

function paintEdges({ pen, colours, scale, focus, lit, place }, edges) {
  for (const { from, to, uses } of edges) {
    const [isLit, isLocal] = [from === focus || to === focus, to.home === from];
    if (!isLit && !isLocal && edges.length > MANY_EDGES) continue;
    pen.globalAlpha = isLit || (isLocal && !lit) ? 1 : 0.35;
    pen.strokeStyle = isLit ? colours.muted : colours["line-strong"];
    pen.lineWidth = Math.min(1 + Math.log10(1 + (uses ?? 0)), 2.5) * Math.min(scale + 0.3, 1);
    pen.stroke(new Path2D(`M${place(from)}L${place(to)}`));
  }
}

function paintNodes({ pen, colours, isFar, lit, selected, place, size }, nodes, labelled) {
  Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
  for (const node of nodes) {
    const radius = Math.max(size(node), labelled.has(node) ? 4 : 0);
    const standsOut = lit ? lit.has(node) : !isFar || labelled.has(node);
    pen.globalAlpha = standsOut ? 1 : 0.25;
    pen.fillStyle = colours[NODE_COLOURS[node.state ?? node.type] ?? "muted"];
    pen.fill(shape(node.type, place(node), radius));
    if (node === selected) pen.stroke(circle(place(node), radius * 1.2 + 4));
  }
}

function paintLabels({ pen, colours }, labels) {
  Object.assign(pen, { globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { lineJoin: "round", lineWidth: 4, strokeStyle: colours.surface });
  for (const { text, x, y, node } of labels) {
    pen.fillStyle = node?.type === "kind" ? colours.text : colours.muted;
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}

function clipped(text) {
  const characters = [...text];
  return characters.length > LONGEST_LABEL ? `${characters.slice(0, LONGEST_LABEL - 1).join("")}…` : text;
}

/** In order of importance, each label takes a free place next to its node, if there is one. */
function placeLabels({ pen, width, height, scale, isFar, lit, selected, place, size }, visible, clusters) {
  const title = ({ category, x, y, radius }) => ({
    at: place({ x, y: y - radius }),
    clear: 0,
    text: category || t("Not used yet"),
  });
  const name = (node) => ({ node, at: place(node), clear: size(node) + (node === selected ? 7 : 0), text: node.label });
  const kindsFirst = (a, b) => (b.type === "kind") - (a.type === "kind");
  const names = (lit ? [...lit] : visible.toSorted(kindsFirst)).map(name);
  const titles = clusters.filter((cluster) => !cluster.centre && !lit && cluster.radius * scale > 30).map(title);
  const [obstacles, margin] = isFar ? [[], 16] : [names, 2];

  const placed = [];
  for (const {
    node,
    at: [x, y],
    clear,
    text: whole,
  } of [...titles, ...names]) {
    if (placed.length === MOST_LABELS) break;
    const text = clipped(whole);
    const half = pen.measureText(text).width / 2;
    const isFree = ([x, y]) =>
      Math.min(x - half, width - x - half, y - 8, height - y - 8) > 0 &&
      placed.every((it) => Math.abs(it.x - x) > it.half + half + 3 * margin || Math.abs(it.y - y) > 12 + 2 * margin) &&
      obstacles.every(({ at, clear }) => Math.abs(at[0] - x) > half + clear || Math.abs(at[1] - y) > 6 + clear);
    const below = [x, y + clear + 10];
    const above = [x, y - clear - 10];
    const beside = [1, -1].map((side) => [x + side * (clear + half + 5), y]);
    const spot = (node?.type === "kind" ? [below, above, ...beside] : [above, ...beside, below]).find(isFree);
    if (spot) placed.push({ node, text, half, x: spot[0], y: spot[1] });
  }
  return placed;
}
