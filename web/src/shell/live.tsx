// The recording of a running process, as every page shows it.
import "./live.css";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure, asFailure, post } from "../api/client";
import type { LiveFacts } from "../api/sources";
import { asSentence } from "../format";
import { Failed } from "../ui/states";
import { useSelection } from "./selection";

function SnapshotButton({ live, onRefusal }: { live: LiveFacts; onRefusal: (failure?: Failure) => void }): VNode {
  // The server tells of a snapshot only at the next look, and a quick one is over by then.
  const [triedBefore, setTriedBefore] = useState<number>();
  const isBusy = live.is_taking_snapshot || triedBefore === live.snapshots_tried;
  const ask = (): void => {
    if (isBusy) return;
    setTriedBefore(live.snapshots_tried);
    onRefusal(undefined);
    post("snapshot").catch((error: unknown) => {
      setTriedBefore(undefined);
      onRefusal(asFailure(error));
    });
  };
  return (
    <button class="primary" aria-disabled={isBusy} aria-live="polite" title="Pauses the process briefly" onClick={ask}>
      {isBusy ? "Taking a snapshot…" : "Take a snapshot"}
    </button>
  );
}

export function LiveBar(): VNode | null {
  const { live } = useSelection().file;
  const [refusal, setRefusal] = useState<Failure>();
  if (!live) return null;
  const failure = refusal ?? (live.snapshot_failure && new Failure(live.snapshot_failure, null));
  return (
    <section class="live" aria-label="Live">
      <div class={live.is_recording ? "live-row recording" : "live-row"}>
        <p aria-live="polite">
          <strong>{live.is_recording ? "Recording" : asSentence(live.ending ?? "the recorder has ended")}</strong>{" "}
          <span class="muted">
            {live.is_recording ? "to" : "The recording is kept in"} <code>{live.file}</code>
          </span>
        </p>
        {live.is_recording && <SnapshotButton live={live} onRefusal={setRefusal} />}
      </div>
      {failure && <Failed failure={failure} />}
    </section>
  );
}
