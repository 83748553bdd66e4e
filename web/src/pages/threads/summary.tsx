import type { VNode } from "preact";
import { formatCount, plural } from "../../format";
import { Card } from "../../ui/card";
import { Prose } from "../../ui/states";
import type { Pool, ThreadsAnswer } from "./answer";
import { ThreadLinks } from "./thread-links";

const MOST_KINDS_OF_WORK = 3;

function PoolFacts({ pool }: { pool: Pool }): VNode {
  const states = pool.blocked === null ? "" : `, ${pool.blocked} blocked, ${pool.idle ?? 0} idle`;
  return (
    <div class="muted">
      <p>
        Thread pool: {plural(pool.threads, "thread")} (minimum {pool.min_threads}){states};{" "}
        {plural(pool.queued, "work item")} queued.
      </p>
      {pool.queue.slice(0, MOST_KINDS_OF_WORK).map(({ name, count }) => (
        <p key={name}>
          Queued: {formatCount(count)} × <code>{name}</code>
        </p>
      ))}
    </div>
  );
}

export function Summary({ answer, names }: { answer: ThreadsAnswer; names: Map<number, string | null> }): VNode {
  return (
    <Card title="Findings">
      {answer.findings.map(({ title, advice, thread_ids }) => (
        <div key={title} class="thread-finding">
          <h3>{title}</h3>
          <p>
            <Prose text={advice} />
          </p>
          {thread_ids.length > 0 && (
            <p class="muted">
              {plural(thread_ids.length, "thread")}: <ThreadLinks ids={thread_ids} names={names} />
            </p>
          )}
        </div>
      ))}
      {!answer.findings.length && (
        <p>{answer.stacks_only ? "It takes the heap to tell." : "Nothing is known to be stuck."}</p>
      )}
      {answer.thread_pool && <PoolFacts pool={answer.thread_pool} />}
    </Card>
  );
}
