import type { VNode } from "preact";
import { formatCount, formatShare } from "../../format";
import { useRoute } from "../../route";
import { Card } from "../../ui/card";
import { matches } from "../../ui/controls";
import { Empty, Failed } from "../../ui/states";
import { Table } from "../../ui/table";
import { type Costs, type Frame, type FunctionsAnswer, costsOf } from "./answers";
import { costColumns } from "./columns";
import { FrameName } from "./frame-name";
import { type Question, topList, useFinerStacks } from "./question";

/** `usual` has the costliest functions by their own cost. The server searches and sorts all of them. */
export function TopFunctions({ question, usual }: { question: Question; usual: FunctionsAnswer }): VNode {
  const { search: typed, sort: column = "", view } = useRoute().parameters;
  const search = view === "types" ? undefined : typed?.trim();
  const sort = /Total|Share/.test(column) ? "total" : undefined;
  const finer = useFinerStacks<FunctionsAnswer>(
    search || sort ? topList({ ...question.parameters, search, sort }) : null,
  );
  const answer = finer.answer ?? usual;
  const rows = answer.rows.filter((row) => matches(row.function, search)).map((row) => ({ ...row, ...costsOf(row) }));
  const count = answer.rows.length + (answer.rows_omitted ?? 0);
  const notes = [
    answer.matched_share !== undefined &&
      `Stacks with a match have ${formatShare(answer.matched_share, 1)} of the cost.`,
    answer.rows_omitted && `The top ${answer.rows.length} of ${formatCount(count)}.`,
  ];
  const name = {
    heading: "Function",
    cell: (row: Frame) => <FrameName frame={row} />,
    text: (row: Frame) => row.function,
  };
  return (
    <Card title="Top functions" aside={<span class="muted">{notes.filter(Boolean).join(" ")}</span>}>
      {finer.failure && <Failed failure={finer.failure} />}
      {rows.length ? (
        <Table
          label="Functions"
          columns={[name, ...costColumns<Frame & Costs>(question, rows)]}
          rows={rows}
          sortedBy="Self"
        />
      ) : (
        <Empty title="No function matches.">Try fewer words.</Empty>
      )}
    </Card>
  );
}
