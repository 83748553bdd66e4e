import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { secondsOf, valuesOf } from "../../api/timeline";
import type { Asked } from "../../api/use-answer";
import { useRoute } from "../../route";
import { Card } from "../../ui/card";
import type { Drawing } from "../../ui/chart/plot";
import { TimeChart } from "../../ui/chart/time-chart";
import { Toggle } from "../../ui/controls";
import type { VitalsAnswer } from "./answers";
import { Steady } from "./steady";

const RUNTIME = "System.Runtime/";
const HOSTING = "Microsoft.AspNetCore.Hosting/";

/** The charts that tell the usual faults apart: a title, and the names of its series by their keys. */
const CHOSEN: Record<string, Record<string, string>> = {
  "CPU, in % of all cores": { [`${RUNTIME}cpu-usage`]: "CPU" },
  "Thread pool": { [`${RUNTIME}threadpool-thread-count`]: "Threads", [`${RUNTIME}threadpool-queue-length`]: "Queued" },
  Requests: { [`${HOSTING}requests-per-second`]: "Each second", [`${HOSTING}current-requests`]: "In progress" },
  "Allocated each second": { [`${RUNTIME}alloc-rate`]: "On the GC heap" },
  "GC pauses, each second": { gc_pause: "Paused" },
  "Trouble, each second": {
    [`${RUNTIME}exception-count`]: "Exceptions",
    [`${RUNTIME}monitor-lock-contention-count`]: "Waits for a lock",
  },
  Threads: { threads: "Threads" },
  "Open files and sockets": { descriptors: "Descriptors", sockets: "Sockets" },
  Assemblies: { assemblies: "Loaded" },
  Container: {
    container: "Used",
    container_others: "Other processes",
    container_page_cache: "Page cache",
    container_tmpfs: "tmpfs",
  },
};

function chartsOf(vitals: VitalsAnswer, showsAll: boolean): [title: string, drawing: Drawing][] {
  const seconds = secondsOf(vitals);
  const taken = new Set(Object.values(CHOSEN).flatMap((names) => Object.keys(names)));
  const others = vitals.series
    .filter(({ name }) => showsAll && !taken.has(name))
    .map(({ name, unit }): [string, Record<string, string>] => [name, { [name]: unit || "Value" }]);
  return [...Object.entries(CHOSEN), ...others].flatMap(([title, names]): [string, Drawing][] => {
    const known = Object.keys(names).flatMap((key) => vitals.series.filter(({ name }) => name === key));
    if (!known[0]) return [];
    const unit = known[0].unit.startsWith("bytes") ? "bytes" : known[0].unit === "seconds" ? "seconds" : "plain";
    const series = known.map(({ name }) => ({
      name: names[name] ?? name,
      style: "line" as const,
      values: valuesOf(vitals, name),
    }));
    return [[title, { seconds, series, unit }]];
  });
}

function Charts({ vitals }: { vitals: VitalsAnswer }): VNode {
  const showsAll = useRoute().parameters.counters !== undefined;
  const charts = useMemo(() => chartsOf(vitals, showsAll), [vitals, showsAll]);
  return (
    <div class="counters">
      {charts.map(([title, drawing]) => (
        <div key={title}>
          <h3>{title}</h3>
          <TimeChart label={title} height={120} {...drawing} />
        </div>
      ))}
    </div>
  );
}

export function Counters({ asked }: { asked: Asked<VitalsAnswer> }): VNode {
  // The timeline above has shown the warnings.
  const answer = useMemo(() => asked.answer && { ...asked.answer, warnings: [] }, [asked.answer]);
  return (
    <Card title="Counters" aside={<Toggle label="Show every series" parameter="counters" />}>
      <Steady to={{ ...asked, answer }}>{(vitals) => <Charts vitals={vitals} />}</Steady>
    </Card>
  );
}
