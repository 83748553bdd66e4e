// A flame answer, with its nodes linked.
import type { Costs, FlameAnswer, Frame } from "./answers";

export interface CallNode extends Costs {
  id: string;
  /** The root has neither. */
  frame?: Frame;
  parent?: CallNode;
  children: CallNode[];
  depth: number;
  /** The children that were too small to send. */
  omitted: number;
  omitted_total: number;
}

export interface CallTree {
  nodes: CallNode[];
  /** Outermost first, without the root. */
  hotPath: CallNode[];
}

/** From the root to `node`. */
export function pathTo(node: CallNode | undefined): CallNode[] {
  const path = [];
  for (let at = node; at; at = at.parent) path.push(at);
  return path.reverse();
}

export function treeOf(answer: FlameAnswer): CallTree {
  const lastAtDepth: CallNode[] = [];
  const nodes = answer.nodes.map((row) => {
    const frame = row.frame === null ? undefined : answer.frames[row.frame];
    const node: CallNode = { ...row, frame, parent: lastAtDepth[row.depth - 1], children: [] };
    node.parent?.children.push(node);
    lastAtDepth[row.depth] = node;
    return node;
  });
  return { nodes, hotPath: pathTo(nodes[answer.hot_path_end ?? 0]).slice(1) };
}
