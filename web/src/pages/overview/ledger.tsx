import type { VNode } from "preact";
import type { SnapshotFacts } from "../../api/sources";
import { type Asked, useAnswer } from "../../api/use-answer";
import { formatBytes } from "../../format";
import { linkTo } from "../../route";
import { useSelection } from "../../shell/selection";
import { Card } from "../../ui/card";
import { Answered, Empty, WithSnapshot } from "../../ui/states";
import type { MemoryAnswer } from "./answers";
import { Breakdown } from "./breakdown";
import { ContainerCard } from "./container";
import { olderFile } from "./older-file";

function useLedger(snapshot: SnapshotFacts | undefined): Asked<MemoryAnswer> {
  return useAnswer<MemoryAnswer>("memory", snapshot ? { source: snapshot.id } : null);
}

function Rows({ now, before, since }: { now: MemoryAnswer; before?: MemoryAnswer; since: string }): VNode {
  const { stack_kinds } = useSelection().file;
  if (now.resident === null)
    return <Empty title="This file does not say what was resident.">A snapshot of the running process does.</Empty>;
  const links: Partial<Record<string, string | false>> = {
    "GC heap: live": linkTo("heap"),
    "thread stacks": linkTo("threads"),
    "malloc: in use": stack_kinds.includes("malloc") && linkTo("allocations", { kind: "malloc" }),
    unexplained: stack_kinds.includes("mmap") && linkTo("allocations", { kind: "mmap" }),
  };
  const parts = now.rows.map(({ name, resident }, place) => ({
    name,
    bytes: resident,
    change: resident - (before?.rows[place]?.resident ?? resident),
    link: links[name] || undefined,
  }));
  return (
    <Breakdown label="Ledger" parts={parts} whole={now.resident} since={before?.rows.length ? since : undefined} />
  );
}

/** Of the chosen snapshot, with the change since the first of the time range, or since the older file. */
export function Ledger(): VNode {
  const selection = useSelection();
  const { file, snapshot, snapshots } = selection;
  const older = olderFile(selection);
  const first = older?.snapshots[0] ?? (snapshots[0] === snapshot ? undefined : snapshots[0]);
  const since = older?.name ?? `snapshot ${first?.number ?? ""}`;
  const [asked, before] = [useLedger(snapshot), useLedger(first).answer];
  const { resident, swapped, container } = asked.answer ?? {};
  const facts = [
    resident && `${formatBytes(resident)} resident`,
    swapped && `and ${formatBytes(swapped)} swapped out`,
    resident && snapshot && file.snapshots.length > 1 && `at snapshot ${snapshot.number}`,
  ];
  return (
    <div class={container ? "ledgers" : undefined}>
      <Card title="Where the memory is" aside={<span class="muted small">{facts.filter(Boolean).join(" ")}</span>}>
        <WithSnapshot>
          {() => <Answered to={asked}>{(now) => <Rows now={now} before={before} since={since} />}</Answered>}
        </WithSnapshot>
      </Card>
      {container && <ContainerCard container={container} />}
    </div>
  );
}
