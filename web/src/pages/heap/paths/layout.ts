// Places a graph of paths in layers, from the roots down. Labels have layers of their own, so nothing overlaps.
import type { Graph, GraphNode } from "./merge";

const NODE_HEIGHT = 44;
const LINE_HEIGHT = 18;
const LAYER_GAP = 13;
const SIDE_GAP = 16;
const [NARROWEST, WIDEST] = [190, 400];

/** By its centre. */
export interface Place {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface PlacedEdge {
  from: GraphNode;
  fields: [string, number][];
  label: Place;
  /** Those of its two nodes, and all that it passes between them. */
  places: Place[];
}

export interface Layout {
  width: number;
  height: number;
  nodes: Map<GraphNode, Place>;
  edges: PlacedEdge[];
}

/** A column for each route that is not the start of another, with those that start alike side by side. */
function lanesOf(routes: GraphNode[][]): GraphNode[][] {
  const seen = [...new Set(routes.flat())];
  const keyOf = (route: GraphNode[]): string => route.map((node) => String(seen.indexOf(node)).padStart(6)).join("");
  const sorted = routes.map((route) => ({ route, key: keyOf(route) })).sort((a, b) => (a.key < b.key ? -1 : 1));
  return sorted.filter(({ key }, index) => !sorted[index + 1]?.key.startsWith(key)).map(({ route }) => route);
}

/** Moves the places of one layer apart, and keeps them within `width` if they fit. */
function spread(layer: Place[], width: number): void {
  layer.sort((a, b) => a.x - b.x);
  let edge = 0;
  for (const place of layer) {
    place.x = Math.max(place.x, edge + place.width / 2);
    edge = place.x + place.width / 2 + SIDE_GAP;
  }
  edge = width;
  for (const place of layer.toReversed()) {
    place.x = Math.min(place.x, edge - place.width / 2);
    edge = place.x - place.width / 2 - SIDE_GAP;
  }
}

export function layOut({ nodes, routes }: Graph, available: number): Layout {
  const lanes = lanesOf(routes);
  const laneWidth = Math.min(Math.max(Math.floor(available / lanes.length), NARROWEST), WIDEST);
  const width = laneWidth * lanes.length;
  /** In the middle of some lanes, and no wider than they are. */
  const spanOf = (isIn: (lane: GraphNode[]) => boolean): Pick<Place, "x" | "width"> => {
    const centres = lanes.flatMap((lane, index) => (isIn(lane) ? [(index + 0.5) * laneWidth] : []));
    const x = centres.reduce((sum, centre) => sum + centre, 0) / centres.length;
    return { x, width: Math.min(centres.length * laneWidth, WIDEST) - SIDE_GAP };
  };

  // Counted from the bottom: nodes are in the even layers, and labels in the odd ones.
  const layers: Place[][] = [];
  const add = (level: number, span: Pick<Place, "x" | "width">, height: number): Place => {
    const place = { ...span, y: 0, height };
    (layers[level] ??= []).push(place);
    return place;
  };
  const levels = new Map<GraphNode, number>();
  const placed = new Map<GraphNode, Place>();
  const edges: PlacedEdge[] = [];
  for (const node of nodes) {
    const level = Math.max(-2, ...[...node.edges.keys()].map((next) => levels.get(next) ?? 0)) + 2;
    const span = spanOf((lane) => lane.includes(node));
    const place = add(level, span, NODE_HEIGHT);
    levels.set(node, level);
    placed.set(node, place);
    for (const [next, shares] of node.edges) {
      const way = spanOf((lane) => lane.some((each, index) => each === node && lane[index + 1] === next));
      const fields = [...shares];
      const label = add(level - 1, way, fields.length * LINE_HEIGHT);
      const places = [place, label];
      for (let below = level - 2; below > (levels.get(next) ?? 0); below--) places.push(add(below, way, 0));
      edges.push({ from: node, fields, label, places: [...places, placed.get(next) ?? label] });
    }
  }

  let top = 0;
  for (const layer of layers.toReversed()) {
    const height = Math.max(...layer.map((place) => place.height));
    spread(layer, width);
    for (const place of layer) Object.assign(place, { y: top + height / 2, height });
    top += height + LAYER_GAP;
  }
  return { width, height: top - LAYER_GAP, nodes: placed, edges };
}
