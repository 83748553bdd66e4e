// What a page shows in place of an answer, or beside it.
import "./states.css";
import { type ComponentChildren, type VNode, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Answer, Failure } from "../api/client";
import type { SnapshotFacts } from "../api/sources";
import type { Asked } from "../api/use-answer";
import { asSentence } from "../format";
import { linkWith } from "../route";
import { SelectionContext, useSelection } from "../shell/selection";

/** No news while the page itself says that it records. */
const STILL_BEING_MADE = /^the recording stops at .* it is still being made/;

/** Text of the command line, where `this` is a command. */
export function Prose({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>;
}

export function Loading({ text = "Working" }: { text?: string }): VNode {
  return (
    <div class="state loading" role="status">
      <span class="spinner" />
      {text}…
    </div>
  );
}

/** `children` say what to do about it. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="state">
      <strong>{title}</strong>
      <p class="muted">{children}</p>
    </div>
  );
}

export function Failed({ failure }: { failure: Failure }): VNode {
  const hint = <Prose text={failure.hint ?? ""} />;
  if (failure.isLack) return <Empty title={asSentence(failure.message)}>{hint}</Empty>;
  return (
    <div class="notice failed" role="alert">
      <strong>{asSentence(failure.message)}</strong> {hint}
    </div>
  );
}

/** The warnings above the page. An answer repeats them, once for each snapshot that it read. */
export const SaidContext = createContext<string[]>([]);

export function Warnings({ of }: { of: Answer | undefined }): VNode | null {
  const isLive = useContext(SelectionContext)?.file.live?.is_recording;
  const said = useContext(SaidContext);
  const warnings = of?.warnings.filter(
    (warning) => !(isLive && STILL_BEING_MADE.test(warning)) && !said.some((text) => warning.endsWith(text)),
  );
  if (!warnings?.length) return null;
  return (
    <ul class="notice warnings" aria-label="Warnings">
      {warnings.map((warning) => (
        <li key={warning}>
          <Prose text={asSentence(warning)} />
        </li>
      ))}
    </ul>
  );
}

/** The answer with its warnings, once it is there. */
export function Answered<T extends Answer>(props: { to: Asked<T>; children: (answer: T) => ComponentChildren }): VNode {
  const { answer, failure, progress } = props.to;
  if (failure) return <Failed failure={failure} />;
  if (!answer) return <Loading text={progress} />;
  return (
    <>
      {props.children(answer)}
      <Warnings of={answer} />
    </>
  );
}

/** For a page about one snapshot, which a file or a time range may not have. */
export function WithSnapshot({ children }: { children: (snapshot: SnapshotFacts) => ComponentChildren }): VNode {
  const { file, snapshot } = useSelection();
  if (snapshot) return <>{children(snapshot)}</>;
  if (file.kind === "trace") {
    return (
      <Empty title="This trace has no snapshot of the heap.">
        <Prose text="`heapwhy snapshot PID` takes one." />
      </Empty>
    );
  }
  return file.snapshots.length ? (
    <Empty title="No snapshot was taken in this time range.">
      <a href={linkWith({ from: undefined, to: undefined })}>Show the whole recording</a>
    </Empty>
  ) : (
    <Empty title="This recording has no snapshot of the heap.">
      {file.live?.is_recording ? (
        "Take one with the button above."
      ) : (
        <Prose text="Take one with the key s while recording, or record with `--snapshot-every 1m`." />
      )}
    </Empty>
  );
}
