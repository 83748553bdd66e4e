import "./threads.css";
import type { VNode } from "preact";
import { useAnswer } from "../../api/use-answer";
import { choiceOf, linkWith, useRoute } from "../../route";
import { Card } from "../../ui/card";
import { Segments, Toolbar } from "../../ui/controls";
import { SourceView } from "../../ui/source-view";
import { Answered, WithSnapshot } from "../../ui/states";
import type { ThreadsAnswer } from "./answer";
import { Locks } from "./locks";
import { Stacks } from "./stacks";
import { Summary } from "./summary";

const MOST_GROUPS = 500;

function SourceDock({ source }: { source: string }): VNode | null {
  const { code, line } = useRoute().parameters;
  if (!code) return null;
  return (
    <div class="source-dock">
      <Card title="Source code" aside={<a href={linkWith({ code: undefined, line: undefined })}>Close</a>}>
        <SourceView source={source} path={code} line={Number(line)} />
      </Card>
    </div>
  );
}

function Threads({ source }: { source: string }): VNode {
  const view = choiceOf(useRoute().parameters.view, ["threads", "async"]);
  const asked = useAnswer<ThreadsAnswer>("threads", { source, top: MOST_GROUPS, async: view === "async" });
  const names = new Map(asked.answer?.threads?.map(({ id, name }) => [id, name]));
  return (
    <>
      <Toolbar>
        <Segments
          label="View"
          parameter="view"
          value={view}
          options={[
            ["threads", "Threads"],
            ["async", "Async calls"],
          ]}
          resets={{ thread: undefined, page: undefined }}
        />
      </Toolbar>
      <Answered to={asked}>
        {(answer) => (
          <>
            <Summary answer={answer} names={names} />
            <Locks answer={answer} names={names} />
            <Stacks answer={answer} isAsync={view === "async"} names={names} />
          </>
        )}
      </Answered>
      <SourceDock source={source} />
    </>
  );
}

export function ThreadsPage(): VNode {
  return <WithSnapshot>{(snapshot) => <Threads source={snapshot.id} />}</WithSnapshot>;
}
