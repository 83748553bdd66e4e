import type { VNode } from "preact";
import { formatCount } from "../../format";
import { linkTo } from "../../route";
import { Card } from "../../ui/card";
import { TypeName } from "../../ui/name";
import { type Column, Table } from "../../ui/table";
import type { Awaited, ThreadsAnswer } from "./answer";
import { ThreadLinks } from "./thread-links";

interface Lock extends Awaited {
  waiters: number[];
}

function locksOf(answer: ThreadsAnswer): Lock[] {
  const locks = new Map<string | null, Lock>();
  for (const { id, state, waits_for } of answer.threads ?? []) {
    if (state !== "lock" || !waits_for) continue;
    const lock = locks.get(waits_for.address) ?? { ...waits_for, waiters: [] };
    lock.waiters.push(id);
    lock.certain &&= waits_for.certain;
    locks.set(lock.address, lock);
  }
  return [...locks.values()];
}

export function Locks({ answer, names }: { answer: ThreadsAnswer; names: Map<number, string | null> }): VNode | null {
  const locks = locksOf(answer);
  if (!locks.length) return null;
  const doing = (owner: number | null): string | undefined =>
    answer.groups.find((group) => owner !== null && group.thread_ids.includes(owner))?.description;
  const columns: Column<Lock>[] = [
    {
      heading: "Lock",
      cell: (lock) => (
        <a href={linkTo("heap", { address: lock.address ?? undefined })}>
          <TypeName name={lock.name ?? lock.type} />
          {!lock.certain && " (likely)"}
        </a>
      ),
    },
    {
      heading: "Owner",
      cell: ({ owner_thread }) =>
        owner_thread === null ? "Not known, or ended" : <ThreadLinks ids={[owner_thread]} names={names} />,
    },
    {
      heading: "What the owner does",
      cell: ({ owner_thread }) => <span title={doing(owner_thread)}>{doing(owner_thread)}</span>,
    },
    { heading: "Waiting", cell: (lock) => formatCount(lock.waiters.length), number: (lock) => lock.waiters.length },
  ];
  return (
    <Card title="Locks that threads wait at">
      <Table label="Locks" columns={columns} rows={locks} sortedBy="Waiting" prefix="lock-" />
    </Card>
  );
}
