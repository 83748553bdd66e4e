import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { linkWith, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { SourceView } from "../../ui/source-view";
import type { Code, FlameAnswer } from "./answers";
import { FlameGraph } from "./flame-graph";
import { CODE_TITLES, CodeDot } from "./frame-name";
import { type Question, useFinerStacks } from "./question";
import { type CallTree, treeOf } from "./tree";

/** A zoom is drawn from the whole tree at once, and again when its finer frames have come. */
export function FlameView(props: { question: Question; whole: CallTree; view: string }): VNode {
  const { question, whole, view } = props;
  const { zoom } = useRoute().parameters;
  const { file } = useSelection();
  const { answer, failure } = useFinerStacks<FlameAnswer>(zoom ? { ...question.parameters, view, zoom } : null);
  const tree = useMemo(() => (answer ? treeOf(answer) : whole), [answer, whole]);
  const zoomed = tree.nodes.find(({ id }) => id === zoom) ?? tree.nodes[0];
  if (!zoomed) return <></>;
  const codes = (Object.keys(CODE_TITLES) as Code[]).filter((code) =>
    whole.nodes.some(({ frame }) => frame?.code === code),
  );
  const { frame } = zoomed;
  return (
    <>
      <div class="flame-key">
        <span class="muted">
          {view === "flame" ? "Each frame calls those below it." : "Each frame is called by those below it."} Width is
          cost.
        </span>
        {zoom && (
          <a class="chip" href={linkWith({ zoom: undefined })}>
            {failure ? "The zoomed frame is not here" : "Zoom out"} <span aria-hidden="true">×</span>
          </a>
        )}
        <ul aria-label="Colours">
          {codes.map((code) => (
            <li key={code}>
              <CodeDot code={code} />
              {CODE_TITLES[code]}
            </li>
          ))}
        </ul>
      </div>
      <FlameGraph question={question} zoomed={zoomed} hottest={frame ? undefined : tree.hotPath.at(-1)} />
      {frame?.file && frame.line && <SourceView source={file.id} path={frame.file} line={frame.line} />}
    </>
  );
}
