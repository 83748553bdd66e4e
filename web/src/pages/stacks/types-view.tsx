import type { VNode } from "preact";
import { plural } from "../../format";
import { linkWith, useRoute } from "../../route";
import { matches } from "../../ui/controls";
import { TypeName } from "../../ui/name";
import { Empty, Failed, Loading } from "../../ui/states";
import { Table } from "../../ui/table";
import { type Costs, type TypesAnswer, costsOf } from "./answers";
import { costColumns } from "./columns";
import { type Question, useStacks } from "./question";

const MOST_TYPES = 1000;

type Row = Costs & { type: string };

export function TypesView({ question }: { question: Question }): VNode {
  const { search } = useRoute().parameters;
  const parameters = { ...question.parameters, "my-code": undefined, view: "types", top: MOST_TYPES };
  const { answer, failure, progress } = useStacks<TypesAnswer>(parameters);
  if (failure) return <Failed failure={failure} />;
  if (!answer) return <Loading text={progress} />;
  const rows = answer.rows.filter(({ type }) => matches(type, search)).map((row) => ({ ...row, ...costsOf(row) }));
  const name = ({ type }: Row): VNode => (
    <a href={linkWith({ type, view: undefined, search: undefined })}>
      <TypeName name={type} />
    </a>
  );
  return (
    <>
      {rows.length ? (
        <Table
          label="Types"
          prefix="type-"
          columns={[{ heading: "Type", cell: name }, ...costColumns<Row>(question, rows, false)]}
          rows={rows}
          sortedBy="Total"
        />
      ) : (
        <Empty title="No type matches.">Try fewer words.</Empty>
      )}
      {answer.rows_omitted && <p class="muted">Without {plural(answer.rows_omitted, "smaller type")}.</p>}
    </>
  );
}
