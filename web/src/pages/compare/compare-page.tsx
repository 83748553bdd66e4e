import "./compare.css";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { go, linkWith, replace, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { Select } from "../../ui/controls";
import { Empty, Prose } from "../../ui/states";
import { Heading } from "../heap/heading";
import { selecting } from "../heap/links";
import { scopeOf } from "../heap/set";
import { SetViews } from "../heap/set-views";
import { Changes } from "./changes";
import { choosePair, nameSnapshot, snapshotIds } from "./pair";

function TooFew(): VNode {
  const { file, range, sources } = useSelection();
  return range && snapshotIds(sources).length > 1 ? (
    <Empty title="This time range has fewer than two snapshots.">
      <a href={linkWith({ from: undefined, to: undefined })}>Show the whole recording</a>
    </Empty>
  ) : (
    <Empty title="Comparing takes two snapshots.">
      {file.live?.is_recording ? (
        "Take them with the button above, some time apart."
      ) : (
        <Prose text="Record with `--snapshot-every 1m`, or open two files: `heapwhy view before.core after.core`." />
      )}
    </Empty>
  );
}

function Comparison({ baseline, source }: { baseline: string; source: string }): VNode {
  const selection = useSelection();
  const { sources } = selection;
  const set = { source, baseline, scope: scopeOf(useRoute().parameters) };
  const options = snapshotIds(sources).map((id) => [id, nameSnapshot(sources, id)] as const);
  const linkToPair = (before: string, after: string): string =>
    linkWith({ baseline: before, ...selecting(selection, after), page: undefined, drawn: undefined });
  // Links from here take the selected snapshot for the later one.
  const correction = selection.snapshot?.id === source ? undefined : linkToPair(baseline, source);
  useEffect(() => {
    if (correction) replace(correction);
  }, [correction]);
  return (
    <>
      <div class="toolbar pair">
        <Select
          label="Before"
          showsLabel
          value={baseline}
          options={options}
          onChange={(id) => go(linkToPair(id, source))}
        />
        <Select
          label="After"
          showsLabel
          value={source}
          options={options}
          onChange={(id) => go(linkToPair(baseline, id))}
        />
      </div>
      {baseline === source ? (
        <Empty title="These are the same snapshot.">Choose another one above.</Empty>
      ) : (
        <>
          {Object.keys(set.scope).length > 0 && <Heading set={set} title="Growth" />}
          <Changes set={set} />
          <SetViews set={set} />
        </>
      )}
    </>
  );
}

export function ComparePage(): VNode {
  const { baseline, source } = choosePair(useSelection(), useRoute().parameters.baseline);
  return baseline && source ? <Comparison baseline={baseline} source={source} /> : <TooFew />;
}
