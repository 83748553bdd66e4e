import type { VNode } from "preact";
import { fetchAnswer, isReport, keyOf } from "../../api/client";
import { plural } from "../../format";
import { useRoute } from "../../route";
import { matches } from "../../ui/controls";
import type { Children } from "../../ui/tree-lines";
import { TreeTable } from "../../ui/tree-table";
import type { FlameAnswer } from "./answers";
import { costColumns } from "./columns";
import { FrameName } from "./frame-name";
import type { Question } from "./question";
import { type CallNode, type CallTree, pathTo, treeOf } from "./tree";

const MATCHES_OPENED = 10;

/** A row without a frame stands for the children of its parent that were too small to send. */
function restOf(parent: CallNode, canOpen: boolean): CallNode[] {
  const { omitted, omitted_total: total, depth } = parent;
  const rest = { id: "rest", depth: depth + 1, self: 0, total, children: [], omitted, omitted_total: 0 };
  return omitted ? [{ ...rest, parent: canOpen ? parent : undefined }] : [];
}

export function TreeView({ question, whole, view }: { question: Question; whole: CallTree; view: string }): VNode {
  const search = useRoute().parameters.search?.trim();
  const isTopDown = view === "flame";
  const childrenOf = (node: CallNode): Children<CallNode> => {
    const { parent } = node;
    if (node.id !== "rest") return [...node.children, ...restOf(node, node.depth > 0 && !isReport)];
    if (!parent) return [];
    return async (_, signal) => {
      const answer = await fetchAnswer<FlameAnswer>(
        "stacks",
        { ...question.parameters, view, zoom: parent.id },
        signal,
      );
      const finer = treeOf(answer).nodes[parent.depth] ?? parent;
      const known = new Set(parent.children.map(({ id }) => id));
      return { rows: [...finer.children.filter(({ id }) => !known.has(id)), ...restOf(finer, false)], omitted: 0 };
    };
  };
  const [root, first] = whole.nodes;
  const isMatch = ({ frame }: CallNode): boolean => !!search && !!frame && matches(frame.function, search);
  const found = whole.nodes
    .filter(isMatch)
    .sort((a, b) => b.total - a.total)
    .slice(0, MATCHES_OPENED);
  const usual = isTopDown ? whole.hotPath.slice(0, -1) : [first];
  const open = new Set(found.length ? found.flatMap((node) => pathTo(node.parent)) : usual);
  const name = (node: CallNode): VNode => {
    if (!node.frame) return <span class="muted">{plural(node.omitted, "smaller function")}</span>;
    const link = <FrameName frame={node.frame} />;
    return isMatch(node) ? <mark class="found">{link}</mark> : link;
  };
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
