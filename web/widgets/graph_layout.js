// Where each node of the graph goes.
//
// Forces would tangle a thousand nodes, and move them on every visit. Instead each skill and memory circles the kind of
// task that it has most to do with, and those clusters are packed outwards from the busiest.

const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const SPACING = 26;
const GAP = 14;
const APART = 30;
/** The picture is this much wider than it is high. */
const WIDTH = 1.15;

function clustersOf(nodes) {
  const clusters = new Map();
  const join = (key, details) => clusters.get(key) ?? clusters.set(key, { members: [], ...details }).get(key);
  for (const node of nodes) {
    if (node.type === "kind") {
      join(node.id, { centre: node });
      continue;
    }
    const strongest = node.links.reduce((best, link) => (best && best.weight >= link.weight ? best : link), null);
    (strongest
      ? join(strongest.other.id, { centre: strongest.other })
      : join(`category:${node.category}`, { category: node.category })
    ).members.push(node);
  }
  return [...clusters.values()];
}

/** Puts the members around 0, 0, and gives the radius that they take. */
function arrange({ centre, members }) {
  const inner = centre ? centre.radius + SPACING * 1.3 : 0;
  members.forEach((node, place) => {
    // A few members fan out above the centre, which leaves room for its label below.
    const isFan = centre && members.length <= 6;
    const angle = isFan
      ? -Math.PI / 2 + (place - (members.length - 1) / 2) * Math.min(1.1, 3.6 / members.length)
      : place * GOLDEN_ANGLE;
    const distance = isFan ? inner : Math.sqrt(inner ** 2 + (place + 0.5) * SPACING ** 2 * 0.45);
    [node.x, node.y] = [distance * Math.cos(angle), distance * Math.sin(angle)];
  });
  if (centre) centre.x = centre.y = 0;
  return members.reduce((radius, node) => Math.max(radius, Math.hypot(node.x, node.y)), centre ? inner * 0.7 : 0) + GAP;
}

/** Walks out along a spiral, and leaves each cluster at the first free spot. */
function pack(clusters) {
  const CELL = 120;
  const grid = new Map();
  const cells = function* (x, y, radius) {
    const at = (value) => Math.floor(value / CELL);
    for (let i = at(x - radius); i <= at(x + radius); i++)
      for (let j = at(y - radius); j <= at(y + radius); j++) yield i * 65536 + j;
  };
  const isFree = (x, y, radius) => {
    for (const cell of cells(x, y, radius + APART)) {
      if (grid.get(cell)?.some((other) => Math.hypot(other.x - x, other.y - y) < other.radius + radius + APART))
        return false;
    }
    return true;
  };
  let [angle, distance] = [0, 0];
  for (const cluster of clusters) {
    const step = Math.max(cluster.radius / 2, 12);
    for (;;) {
      [cluster.x, cluster.y] = [WIDTH * distance * Math.cos(angle), distance * Math.sin(angle)];
      if (isFree(cluster.x, cluster.y, cluster.radius)) break;
      const turn = Math.min(step / (WIDTH * distance + 1), 0.5);
      [angle, distance] = [angle + turn, distance + (step * turn) / (2 * Math.PI)];
    }
    for (const cell of cells(cluster.x, cluster.y, cluster.radius))
      (grid.get(cell) ?? grid.set(cell, []).get(cell)).push(cluster);
  }
}

/** Gives nodes with `x`, `y`, `radius` and `links`, most important first; edges with their nodes; and the clusters. */
export function layOut(graph) {
  const byId = new Map(graph.nodes.map((node) => [node.id, { ...node, links: [] }]));
  const edges = graph.edges.map((edge) => ({ ...edge, from: byId.get(edge.from), to: byId.get(edge.to) }));
  for (const edge of edges) {
    const weight = (edge.uses ?? 0) + (edge.learned ? 1 : 0);
    edge.from.links.push({ other: edge.to, edge, weight });
    edge.to.links.push({ other: edge.from, edge, weight });
  }
  const nodes = [...byId.values()];
  for (const node of nodes) {
    node.weight = node.tasks ?? node.links.reduce((sum, link) => sum + link.weight, 0) * 0.9;
    node.radius =
      node.type === "memory" ? 4.5 : Math.min(5 + 1.1 * Math.sqrt(node.weight), node.type === "kind" ? 18 : 11);
  }
  const clusters = clustersOf(nodes);
  for (const cluster of clusters) cluster.radius = arrange(cluster);
  pack(clusters.sort((a, b) => (b.centre?.weight ?? 0) - (a.centre?.weight ?? 0) || b.radius - a.radius));
  for (const { centre, members, x, y } of clusters) {
    for (const node of centre ? [centre, ...members] : members)
      Object.assign(node, { x: node.x + x, y: node.y + y, home: centre });
  }
  return { nodes: nodes.sort((a, b) => b.weight - a.weight), edges, clusters, byId };
}
