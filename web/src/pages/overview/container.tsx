import type { VNode } from "preact";
import { formatBytes } from "../../format";
import { Card } from "../../ui/card";
import type { Container } from "./answers";
import { Breakdown } from "./breakdown";

const MOST_NAMED = 3;

function Largest({ title, things }: { title: string; things: [name: string, bytes: number][] }): VNode | null {
  const words = things.slice(0, MOST_NAMED).map(([name, bytes]) => `${name} ${formatBytes(bytes)}`);
  return words.length ? (
    <p class="small">
      <span class="muted">{title}:</span> <span class="name">{words.join(", ")}</span>
    </p>
  ) : null;
}

/** The bar is as long as the limit, so that the room which is left shows. */
export function ContainerCard({ container }: { container: Container }): VNode {
  const { used, limit, idle_cache, rows, processes, tmpfs } = container;
  const total = formatBytes(used) + (limit ? ` of ${formatBytes(limit)}` : ", without a limit");
  return (
    <Card title="Container" aside={<span class="muted small">{total}</span>}>
      <Breakdown label="Charges" parts={rows} whole={used} room={limit ?? 0} />
      {idle_cache > 0 && <p class="small muted">The kernel can drop {formatBytes(idle_cache)} of idle page cache.</p>}
      <Largest title="Other processes" things={processes.map(({ name, pid, bytes }) => [`${name} (${pid})`, bytes])} />
      <Largest title="tmpfs" things={tmpfs.filter(({ bytes }) => bytes).map(({ path, bytes }) => [path, bytes])} />
    </Card>
  );
}
