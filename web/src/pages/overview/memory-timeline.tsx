import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { secondsOf, valuesOf } from "../../api/timeline";
import type { Asked } from "../../api/use-answer";
import { formatBytes, formatSeconds, plural } from "../../format";
import { linkTo } from "../../route";
import { describeSnapshot } from "../../shell/header";
import { useSelection } from "../../shell/selection";
import { CAN_NARROW } from "../../ui/chart/range";
import { Card } from "../../ui/card";
import type { Mark, Series } from "../../ui/chart/series";
import { TimeChart } from "../../ui/chart/time-chart";
import { Empty } from "../../ui/states";
import type { VitalsAnswer } from "./answers";
import { Steady } from "./steady";

const GC_STROKES = [4, 8, 14];
const OLDER = ["gen2", "loh", "poh", "gen1"];

type Look = Omit<Series, "values">;

// prettier-ignore
const LOOKS: Record<string, Look> = {
  resident: { name: "Resident", style: "total", color: "--series-rest", help: "All that the process has in memory. What the colours leave is the runtime, code, stacks and free space" },
  live_malloc: { name: "Native", style: "area", color: "--series-2", help: "From malloc while recording, and not freed" },
  gen2: { name: "Gen 2", style: "area", color: "--series-1", help: "Old objects, as of the last GC" },
  loh: { name: "Large", style: "area", color: "--series-4", help: "The large object heap, as of the last GC" },
  poh: { name: "Pinned", style: "area", color: "--series-5", help: "The pinned object heap, as of the last GC" },
  gen1: { name: "Gen 1", style: "area", color: "--series-3", help: "Objects that survived one GC, as of the last" },
  heap: { name: "Gen 0 and new", style: "area", color: "--series-7", help: "The rest of the GC heap: mostly garbage that is not yet collected" },
  container: { name: "Container", style: "line", color: "--text", mayLeave: true, help: "What the container is charged for, less idle page cache" },
  heap_limit: { name: "GC's limit", style: "limit", color: "--warn", help: "At this size of its heap, the GC throws OutOfMemoryException" },
  limit: { name: "Limit", style: "limit", color: "--bad", help: "At this size of the container, the kernel kills" },
};

/** The generations are known as of the last GC, and the whole heap as of now. This is what lies between the two. */
function youngest(vitals: VitalsAnswer): (number | null)[] {
  return vitals.ticks.map((tick) => {
    const older = OLDER.reduce((sum, name) => sum + (tick[name] ?? 0), 0);
    return typeof tick.heap === "number" ? Math.max(tick.heap - older, 0) : null;
  });
}

function seriesOf(vitals: VitalsAnswer): Series[] {
  return Object.entries(LOOKS)
    .filter(([key]) => vitals.series.some(({ name, max }) => name === key && max))
    .map(([key, look]) => ({
      ...look,
      name: look.name + (vitals.estimated_series.includes(key) ? " (estimated)" : ""),
      values: key === "heap" ? youngest(vitals) : valuesOf(vitals, key),
    }));
}

function deathOf({ out_of_memory: death }: VitalsAnswer): Mark[] {
  if (!death) return [];
  const text = (death.kind === "oom-kill" ? "OOM-killed" : "Out of memory") + (death.certain ? "" : ", probably");
  const help = `${text} at ${formatSeconds(death.seconds)}${death.doubt ? `: ${death.doubt}` : ""}`;
  return [{ seconds: death.seconds, text, help, isAlarm: true }];
}

function Chart({ vitals }: { vitals: VitalsAnswer }): VNode {
  const { file, snapshots } = useSelection();
  const drawing = useMemo(
    () => ({
      seconds: secondsOf(vitals),
      series: seriesOf(vitals),
      strokes: vitals.gcs.map(({ seconds, generation }) => ({ seconds, height: GC_STROKES[generation] ?? 0 })),
    }),
    [vitals],
  );
  if (!drawing.series.length)
    return (
      <Empty title="There are no sizes of memory here.">
        {file.stack_kinds.includes("cpu") && <a href={linkTo("cpu")}>Show where the CPU time went</a>}
      </Empty>
    );
  const flags = snapshots.flatMap((snapshot): Mark[] => {
    const { id, number, seconds } = snapshot;
    if (typeof seconds !== "number") return [];
    return [
      { seconds, text: String(number), help: describeSnapshot(snapshot), link: linkTo("heap", { snapshot: id }) },
    ];
  });
  return <TimeChart label="Memory" unit="bytes" height={256} marks={[...flags, ...deathOf(vitals)]} {...drawing} />;
}

function describe({ peak_resident, gc, gcs, ticks, ticks_merged }: VitalsAnswer): string {
  const strokes = gcs.length < gc.count ? `strokes mark the ${gcs.length} longest` : "strokes below";
  return [
    peak_resident && `Peak ${formatBytes(peak_resident)}`,
    gc.count && `${plural(gc.count, "GC")} (${strokes}) paused it for ${formatSeconds(gc.pause_seconds)}`,
    ticks_merged && `each point is the fullest of about ${plural(Math.ceil(ticks_merged / ticks.length), "reading")}`,
    CAN_NARROW && "drag a chart to narrow every view",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function MemoryTimeline({ asked }: { asked: Asked<VitalsAnswer> }): VNode {
  return (
    <Card title="Memory over time" aside={asked.answer && <span class="muted small">{describe(asked.answer)}</span>}>
      <Steady to={asked}>{(vitals) => <Chart vitals={vitals} />}</Steady>
    </Card>
  );
}
