import type { VNode } from "preact";
import { plural } from "../../format";
import { linkWith, useRoute } from "../../route";
import { Card } from "../../ui/card";
import { SearchBox, Toggle, Toolbar, matches } from "../../ui/controls";
import { Empty } from "../../ui/states";
import { Pager, pageOf } from "../../ui/table";
import type { StackGroup, ThreadsAnswer } from "./answer";
import { boxesOf } from "./boxes";
import { Diagram } from "./diagram";

const GROUPS_ON_A_PAGE = 60;

const textOf = (group: StackGroup): string => [group.description, ...group.frames.map((f) => f.function)].join(" ");

export function Stacks(props: { answer: ThreadsAnswer; isAsync: boolean; names: Map<number, string | null> }): VNode {
  const { answer, isAsync, names } = props;
  const { parameters } = useRoute();
  const { thread, search } = parameters;
  const groups = answer.groups.filter(
    (group) => (!thread || group.thread_ids.includes(Number(thread))) && matches(textOf(group), search),
  );
  const page = pageOf(parameters.page, GROUPS_ON_A_PAGE, groups.length);
  const shown = groups.slice((page - 1) * GROUPS_ON_A_PAGE, page * GROUPS_ON_A_PAGE);
  if (!answer.groups.length) return <Empty title={isAsync ? "No async method is suspended." : "It has no threads."} />;
  return (
    <Card title={isAsync ? "Async stacks" : "Parallel stacks"} aside={<span class="muted">Callers come first</span>}>
      <Toolbar>
        <Toggle label="All frames" parameter="all-frames" />
        {thread && (
          <a class="chip" href={linkWith({ thread: undefined })} title="Show all threads">
            Thread {thread} <span aria-hidden="true">×</span>
          </a>
        )}
        <SearchBox label="Search the frames" />
      </Toolbar>
      {shown.length ? (
        <div class="stack-diagram">
          <Diagram
            boxes={boxesOf(shown, parameters["all-frames"] !== undefined)}
            legend={{ noun: isAsync ? "stack" : "thread", names }}
          />
        </div>
      ) : (
        <Empty title="No stack matches.">Try fewer words, or all threads.</Empty>
      )}
      <Pager parameter="page" page={page} size={GROUPS_ON_A_PAGE} total={groups.length} />
      {answer.groups_omitted && (
        <p class="muted">
          {plural(answer.groups_omitted, "more kind")} of stack: <code>heapwhy threads --top 0</code> lists all.
        </p>
      )}
    </Card>
  );
}
