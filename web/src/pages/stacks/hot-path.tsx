import type { VNode } from "preact";
import { plural } from "../../format";
import { useSelection } from "../../shell/selection";
import { SourceView } from "../../ui/source-view";
import { TreeTable } from "../../ui/tree-table";
import { costColumns } from "./columns";
import { FrameName } from "./frame-name";
import type { Question } from "./question";
import type { CallNode, CallTree } from "./tree";

const FEWEST_FOLDED = 3;

/** A frame, or a run of them that is folded. */
type Step = CallNode & { folded?: CallNode[] };

/** The user's own frames stay, and so do those that they call, and the last. */
function fold(path: CallNode[]): Step[] {
  const isOwn = (node?: CallNode): boolean => node?.frame?.code.startsWith("own") ?? false;
  const steps: Step[] = [];
  let run: CallNode[] = [];
  for (const node of path) {
    if (!isOwn(node) && !isOwn(node.parent) && node !== path.at(-1)) {
      run.push(node);
      continue;
    }
    const [first] = run;
    steps.push(...(first && run.length >= FEWEST_FOLDED ? [{ ...first, self: 0, folded: run }] : run), node);
    run = [];
  }
  return steps;
}

export function HotPath({ question, whole }: { question: Question; whole: CallTree }): VNode {
  const { file } = useSelection();
  const last = whole.hotPath.findLast(({ frame }) => frame?.file && frame.code.startsWith("own"))?.frame;
  const name = ({ frame, folded }: Step): VNode =>
    frame && !folded ? (
      <FrameName frame={frame} />
    ) : (
      <span class="muted">{plural(folded?.length ?? 0, "frame")} of the framework</span>
    );
  return (
    <>
      <TreeTable
        label="Hot path"
        columns={[
          { heading: "The costliest call at each step, outermost first", cell: name },
          ...costColumns<Step>(question, whole.nodes),
        ]}
        rows={fold(whole.hotPath)}
        keyOf={({ id }) => id}
        childrenOf={({ folded }) => folded}
      />
      {last?.file && last.line && <SourceView source={file.id} path={last.file} line={last.line} />}
    </>
  );
}
