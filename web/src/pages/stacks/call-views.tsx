import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { choiceOf, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { SearchBox, Segments, Toolbar } from "../../ui/controls";
import { Failed, Loading } from "../../ui/states";
import type { FlameAnswer } from "./answers";
import { FlameView } from "./flame-view";
import { FunctionView } from "./function-view";
import { HotPath } from "./hot-path";
import { OverTime } from "./over-time";
import { OF_ONE_VIEW, type Question, useStacks } from "./question";
import { treeOf } from "./tree";
import { TreeView } from "./tree-view";
import { TypesView } from "./types-view";

const TITLES = {
  flame: "Flame graph",
  reverse: "Reversed",
  "top-down": "Top-down",
  "bottom-up": "Bottom-up",
  callers: "Callers and source",
  hot: "Hot path",
  time: "Over time",
  types: "Types",
};
type View = keyof typeof TITLES;

/** Five views draw one of two answers. */
function OfTree({ question, shown }: { question: Question; shown: View }): VNode {
  const view = shown === "reverse" || shown === "bottom-up" ? "flame-reverse" : "flame";
  const { answer, failure, progress } = useStacks<FlameAnswer>({ ...question.parameters, view });
  const whole = useMemo(() => answer && treeOf(answer), [answer]);
  if (failure) return <Failed failure={failure} />;
  if (!whole) return <Loading text={progress} />;
  if (shown === "hot") return <HotPath question={question} whole={whole} />;
  const Drawing = shown === "flame" || shown === "reverse" ? FlameView : TreeView;
  return <Drawing question={question} whole={whole} view={view} />;
}

export function CallViews({ question }: { question: Question }): VNode {
  const { parameters } = useRoute();
  const { file } = useSelection();
  const { kind } = question;
  const offered = (Object.keys(TITLES) as View[]).filter(
    (view) => (view !== "time" || (kind !== "cpu" && file.has_timeline)) && (view !== "types" || kind === "managed"),
  );
  const shown = parameters.function ? "callers" : choiceOf(parameters.view, ["flame", ...offered]);
  const Own = { callers: FunctionView, time: OverTime, types: TypesView }[shown as string];
  return (
    <section class="card" aria-label="Calls">
      <Toolbar>
        <Segments
          label="View"
          parameter="view"
          value={shown}
          options={offered.map((view) => [view, TITLES[view]])}
          resets={OF_ONE_VIEW}
        />
        <SearchBox label={shown === "types" ? "Search" : "Search functions"} />
      </Toolbar>
      {Own ? <Own question={question} /> : <OfTree question={question} shown={shown} />}
    </section>
  );
}
