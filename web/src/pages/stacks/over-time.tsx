import type { VNode } from "preact";
import { type TimelineAnswer, secondsOf, valuesOf } from "../../api/timeline";
import { useAnswer } from "../../api/use-answer";
import { choiceOf, linkWith, useRoute } from "../../route";
import { rangeParameters, useSelection } from "../../shell/selection";
import type { Series } from "../../ui/chart/series";
import { CAN_NARROW } from "../../ui/chart/range";
import { TimeChart } from "../../ui/chart/time-chart";
import { Segments, Toolbar } from "../../ui/controls";
import { Failed, Loading } from "../../ui/states";
import { type Question, linkToFunction, useVersion } from "./question";

const SERIES_SHOWN = 8;
const OTHERS = "<others>";

function seriesOf(answer: TimelineAnswer, by: string): Series[] {
  return answer.series.map(({ name }) => {
    const link = by === "type" ? linkWith({ type: name, view: undefined }) : linkToFunction({ function: name });
    const look = name === OTHERS ? { color: "--series-rest" } : { label: <a href={link}>{name}</a> };
    return { name, values: valuesOf(answer, name), style: "area", ...look };
  });
}

export function OverTime({ question: { kind, parameters } }: { question: Question }): VNode {
  const { file, range } = useSelection();
  const by = choiceOf(useRoute().parameters.by, kind === "managed" ? ["function", "type"] : ["function"]);
  const request = { source: file.id, kind, by, top: SERIES_SHOWN, ...rangeParameters(range) };
  const { answer, failure, progress } = useAnswer<TimelineAnswer>("timeline", request, useVersion());
  if (failure) return <Failed failure={failure} />;
  return (
    <>
      <Toolbar>
        {kind === "managed" && (
          <Segments
            label="Stack by"
            parameter="by"
            value={by}
            options={[
              ["function", "By function"],
              ["type", "By type"],
            ]}
          />
        )}
        <span class="muted">
          {kind === "mmap" ? "Resident" : "Live"} memory{parameters.type ? " of all types" : ""}
          {by === "function" && ", under the innermost function of your code"}.{CAN_NARROW && " Drag to choose a time."}
        </span>
      </Toolbar>
      {answer ? (
        <TimeChart
          label="Memory over time"
          height={300}
          unit="bytes"
          seconds={secondsOf(answer)}
          series={seriesOf(answer, by)}
        />
      ) : (
        <Loading text={progress} />
      )}
    </>
  );
}
