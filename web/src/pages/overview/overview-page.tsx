import "./overview.css";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { useAnswer } from "../../api/use-answer";
import { usePace } from "../../api/use-pace";
import { rangeParameters, useSelection } from "../../shell/selection";
import type { VitalsAnswer } from "./answers";
import { Counters } from "./counters";
import { Ledger } from "./ledger";
import { MemoryTimeline } from "./memory-timeline";
import { Verdict } from "./verdict";

const MOST_POINTS = 600;
const MOST_GCS = 500;

export function OverviewPage(): VNode {
  const { file, range } = useSelection();
  // Each look reads the whole recording, and is worth that once there is a new point to draw.
  const secondsPerPoint = useRef(0);
  const version = usePace(file.version, file.is_growing ? secondsPerPoint.current : 0);
  const request = { source: file.id, points: MOST_POINTS, top: MOST_GCS, ...rangeParameters(range) };
  const vitals = useAnswer<VitalsAnswer>("timeline", file.has_timeline ? request : null, version);
  if (vitals.answer) secondsPerPoint.current = vitals.answer.duration_seconds / MOST_POINTS;
  return (
    <>
      {file.kind !== "trace" && <Verdict secondsPerPoint={secondsPerPoint.current} />}
      {file.has_timeline && <MemoryTimeline asked={vitals} />}
      {file.kind !== "trace" && <Ledger />}
      {file.has_timeline && !vitals.failure && <Counters asked={vitals} />}
    </>
  );
}
