// Draws a call tree with d3-flame-graph, which sets labels and tooltips as text. Colours come from stacks.css.
import flamegraph from "d3-flame-graph";
import type { HierarchyRectangularNode } from "d3-hierarchy";
import { type Selection, select } from "d3-selection";
import { shortName } from "./frame-name";
import { type CallNode, pathTo } from "./tree";

const ROW_HEIGHT = 20;
const CALLERS_SHOWN = 2;

interface Box {
  name: string;
  value: number;
  children: Box[];
  node: CallNode;
}

export interface FlameEvents {
  describe: (node: CallNode) => string;
  onPoint: (node: CallNode | undefined) => void;
  onChoose: (node: CallNode) => void;
}

function boxOf(node: CallNode, value: number, children: Box[]): Box {
  return { name: node.frame ? shortName(node.frame) || " " : "All", value, children, node };
}

/** The zoomed node fills the width, below the root and the last few on the way to it. */
function boxesOf(zoomed: CallNode): Box {
  const within = (node: CallNode): Box => boxOf(node, node.total, node.children.map(within));
  return pathTo(zoomed.parent)
    .filter(({ depth }) => !depth || depth >= zoomed.depth - CALLERS_SHOWN)
    .reduceRight((inner, node) => boxOf(node, zoomed.total, [inner]), within(zoomed));
}

export function boxesIn(
  parent: HTMLElement,
): Selection<SVGGElement, HierarchyRectangularNode<Box>, HTMLElement, unknown> {
  return select(parent).selectAll<SVGGElement, HierarchyRectangularNode<Box>>("g");
}

export function drawFlame(parent: HTMLElement, zoomed: CallNode, width: number, events: FlameEvents): void {
  parent.replaceChildren();
  const graph = flamegraph<Box>()
    .width(width)
    .cellHeight(ROW_HEIGHT)
    .minFrameSize(1)
    .inverted(true)
    .transitionDuration(0)
    .label(({ data }) => events.describe(data.node));
  graph(select(parent).datum(boxesOf(zoomed)));
  const boxes = boxesIn(parent)
    .attr("data-code", ({ data }) => data.node.frame?.code ?? "none")
    .classed("above", ({ data }) => data.node.depth < zoomed.depth)
    .on("click", (_, { data }) => events.onChoose(data.node))
    .on("mouseover", (_, { data }) => events.onPoint(data.node))
    .on("mouseout", () => events.onPoint(undefined));
  // The library lets new boxes grow, whatever the duration. Meanwhile they would show wrong shares.
  boxes.select("rect").style("width", ({ x0, x1 }) => `${(x1 - x0) * width}px`);
  const rows = boxes.data().reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  select(parent)
    .select("svg")
    .attr("height", rows * ROW_HEIGHT);
}
