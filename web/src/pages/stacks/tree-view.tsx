import type { VNode } from "preact";
import { ask, isReport, keyOf } from "../../api/client";
import { plural } from "../../format";
import type { Children } from "../../ui/tree-lines";
import { TreeTable } from "../../ui/tree-table";
import type { FlameAnswer } from "./answers";
import { costColumns } from "./columns";
import { FrameName } from "./frame-name";
import type { Question } from "./question";
import { type CallNode, type CallTree, treeOf } from "./tree";

/** A row without a frame stands for the children of its parent that were too small to send. */
function restOf(parent: CallNode, canOpen: boolean): CallNode[] {
  const { omitted, omitted_total: total, depth } = parent;
  const rest = { id: "rest", depth: depth + 1, self: 0, total, children: [], omitted, omitted_total: 0 };
  return omitted ? [{ ...rest, parent: canOpen ? parent : undefined }] : [];
}

export function TreeView({ question, whole, view }: { question: Question; whole: CallTree; view: string }): VNode {
  const isTopDown = view === "flame";
  const childrenOf = (node: CallNode): Children<CallNode> => {
    const { parent } = node;
    if (node.id !== "rest") return [...node.children, ...restOf(node, node.depth > 0 && !isReport)];
    if (!parent) return [];
    return async (_, signal) => {
      const key = keyOf("stacks", { ...question.parameters, view, zoom: parent.id });
      const finer = treeOf((await ask(key, signal, () => undefined)) as FlameAnswer).nodes[parent.depth] ?? parent;
      const known = new Set(parent.children.map(({ id }) => id));
      return { rows: [...finer.children.filter(({ id }) => !known.has(id)), ...restOf(finer, false)], omitted: 0 };
    };
  };
  const [root, first] = whole.nodes;
  const open = new Set(isTopDown ? whole.hotPath.slice(0, -1) : [first]);
  const name = ({ frame, omitted }: CallNode): VNode =>
    frame ? <FrameName frame={frame} /> : <span class="muted">{plural(omitted, "smaller function")}</span>;
  return (
    <TreeTable
      key={keyOf(view, question.parameters)}
      label={isTopDown ? "Top-down" : "Bottom-up"}
      columns={[
        { heading: isTopDown ? "Function, and what it calls" : "Function, and what calls it", cell: name },
        ...costColumns<CallNode>(question, whole.nodes, isTopDown),
      ]}
      rows={root ? childrenOf(root) : []}
      keyOf={({ id }) => id}
      childrenOf={childrenOf}
      isOpenAtFirst={(node) => open.has(node)}
    />
  );
}
