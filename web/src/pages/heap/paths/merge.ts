// Draws together what paths have in common. Two stops become one node only if all before them is the same, or all
// after them, so that every way through the graph is one of the paths.
import { type Path, type Stop, stopsOf } from "./answer";

export interface GraphNode extends Omit<Stop, "field"> {
  bytes: number;
  count: number;
  /** Whether a path ends here. */
  isEnd: boolean;
  /** For each node that it refers to, the bytes that go through each field. */
  edges: Map<GraphNode, Map<string, number>>;
}

export interface Graph {
  /** Each comes before those that refer to it. */
  nodes: GraphNode[];
  /** The nodes of each path. */
  routes: GraphNode[][];
}

interface Twig {
  stop: Stop;
  isEnd: boolean;
  next: Map<string, Twig>;
  node?: GraphNode;
}

const SHORTEST_RUN = 3;

/** The steps before the first of the user's objects say least, so each long run of them becomes one stop. */
function foldFramework(stops: Stop[]): Stop[] {
  const firstOwn = stops.findIndex(({ kind }) => kind === "user");
  const length = (firstOwn < 0 ? stops.length - SHORTEST_RUN : firstOwn) - 1;
  if (length < SHORTEST_RUN) return stops;
  const run: Stop = { kind: "run", name: `${length} steps in the framework`, field: "" };
  return [...stops.slice(0, 1), run, ...stops.slice(length + 1)];
}

function plant(roots: Map<string, Twig>, stops: Stop[]): Twig[] {
  let siblings = roots;
  return stops.map((stop, index) => {
    const key = JSON.stringify([stops[index - 1]?.field, stop.name, stop.isChained]);
    const twig = siblings.get(key) ?? { stop, isEnd: false, next: new Map<string, Twig>() };
    twig.isEnd ||= index === stops.length - 1;
    siblings.set(key, twig);
    siblings = twig.next;
    return twig;
  });
}

export function mergePaths(paths: Path[], showsEveryStep: boolean): Graph {
  const roots = new Map<string, Twig>();
  const planted = paths.map((path) => {
    const stops = showsEveryStep ? stopsOf(path) : foldFramework(stopsOf(path));
    return { path, stops, twigs: plant(roots, stops) };
  });

  // Paths to several types would cross on their way to shared ends, so those stay a tree.
  const hasOneEnd = new Set(planted.map(({ stops }) => stops.at(-1)?.name)).size === 1;
  const nodes: GraphNode[] = [];
  const bySignature = new Map<string, GraphNode>();
  const nodeOf = (twig: Twig): GraphNode => {
    if (twig.node) return twig.node;
    const { stop, isEnd } = twig;
    const after = [...twig.next].map(([key, next]) => `${key}${nodes.indexOf(nodeOf(next))}`).sort();
    const signature = JSON.stringify([stop.name, stop.isChained, isEnd, after]);
    twig.node = hasOneEnd ? bySignature.get(signature) : undefined;
    if (twig.node) return twig.node;
    twig.node = { ...stop, isEnd, bytes: 0, count: 0, edges: new Map() };
    bySignature.set(signature, twig.node);
    nodes.push(twig.node);
    return twig.node;
  };

  const routes = planted.map(({ path, stops, twigs }) => {
    const route = twigs.map(nodeOf);
    route.forEach((node, index) => {
      node.bytes += path.bytes;
      node.count += path.count;
      const [next, field = ""] = [route[index + 1], stops[index]?.field];
      if (!next) return;
      const fields = node.edges.get(next) ?? new Map<string, number>();
      node.edges.set(next, fields.set(field, (fields.get(field) ?? 0) + path.bytes));
    });
    return route;
  });
  return { nodes, routes };
}
