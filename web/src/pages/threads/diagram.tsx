import type { VNode } from "preact";
import { formatCount, plural } from "../../format";
import { linkTo, linkWith } from "../../route";
import { fileName } from "../../ui/source-view";
import type { StackGroup } from "./answer";
import type { Box, Line } from "./boxes";
import { ThreadLinks } from "./thread-links";

/** They only repeat the state. */
const OBVIOUS = ["is idle", "sleeps"];

const MOST_LINES = 60;

interface Legend {
  /** What is counted: "thread". */
  noun: string;
  names: Map<number, string | null>;
}

function FrameLine({ line: { frame, folded } }: { line: Line }): VNode {
  const typeAndMethod = frame.function.replace(/^[^<(]*\.(?=[^.<(]+(<.*)?\.+[^.])/, "");
  return (
    <li class={frame.framework ? "muted" : "own"} title={frame.function}>
      <span class="name">{typeAndMethod}</span>
      {folded > 0 && <span class="muted">{frame.framework ? `+${folded}` : `×${formatCount(folded + 1)}`}</span>}
      {frame.file && (
        <a href={linkWith({ code: frame.file, line: frame.line ?? undefined })}>
          {fileName(frame.file)}:{frame.line}
        </a>
      )}
    </li>
  );
}

function Ending({ group, legend }: { group: StackGroup; legend: Legend }): VNode {
  const { address } = group.waits_for ?? {};
  return (
    <div class={`ending ${group.stuck ? "stuck" : group.state}`}>
      {group.exception && <p>In flight: {group.exception}</p>}
      <p>
        <strong>{group.stuck ? "stuck" : group.state}</strong>{" "}
        {!OBVIOUS.includes(group.description) && group.description}
      </p>
      <p class="muted">
        {plural(group.count, legend.noun)}
        {group.thread_ids.length > 0 && ": "}
        <ThreadLinks ids={group.thread_ids} names={legend.names} />
        {address && (
          <>
            {" · "}
            <a href={linkTo("heap", { address })}>what it waits for</a>
          </>
        )}
      </p>
    </div>
  );
}

function Lines({ lines }: { lines: Line[] }): VNode {
  const show = (part: Line[]): VNode[] => part.map((line, index) => <FrameLine key={index} line={line} />);
  if (!lines.length) return <p class="frames muted">No managed code</p>;
  if (lines.length <= MOST_LINES) return <ol class="frames">{show(lines)}</ol>;
  return (
    <ol class="frames">
      <>{show(lines.slice(0, MOST_LINES / 2))}</>
      <li class="muted">… {plural(lines.length - MOST_LINES, "more frame")}</li>
      <>{show(lines.slice(-MOST_LINES / 2))}</>
    </ol>
  );
}

export function Diagram({ boxes, legend }: { boxes: Box[]; legend: Legend }): VNode {
  return (
    <ul class="stack-boxes">
      {boxes.map((box, index) => (
        <li key={index}>
          <article class="stack-box">
            <h3>{plural(box.count, legend.noun)}</h3>
            <Lines lines={box.lines} />
            {box.ends.map((group, place) => (
              <Ending key={place} group={group} legend={legend} />
            ))}
          </article>
          {box.branches.length > 0 && <Diagram boxes={box.branches} legend={legend} />}
        </li>
      ))}
    </ul>
  );
}
