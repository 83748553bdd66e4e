import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { isReport } from "../../api/client";
import { formatShare } from "../../format";
import { linkWith, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { SourceView } from "../../ui/source-view";
import { Empty, Failed, Loading, Warnings } from "../../ui/states";
import { Table } from "../../ui/table";
import { type Costs, type Frame, type FunctionRow, type FunctionsAnswer, costsOf } from "./answers";
import { costColumns } from "./columns";
import { formatError } from "./costs";
import { FrameName, placeOf } from "./frame-name";
import { OF_ONE_VIEW, type Question, topList, useStacks } from "./question";

const LINES_OFFERED = 8;

function Neighbours(props: { question: Question; rows: FunctionRow[]; role: "caller" | "callee" }): VNode {
  const { question, role } = props;
  const rows = props.rows.filter((row) => row.role === role).map((row) => ({ ...row, ...costsOf(row) }));
  const [label, heading] = role === "caller" ? ["Callers", "Called by"] : ["Callees", "Calls"];
  if (!rows.length)
    return <p class="muted">{role === "caller" ? "Its stacks have no caller." : "All of its cost is its own."}</p>;
  const name = { heading, cell: (row: Frame) => <FrameName frame={row} /> };
  return (
    <Table
      label={label}
      prefix={`${role}-`}
      columns={[name, ...costColumns<Frame & Costs>(question, rows, false)]}
      rows={rows}
    />
  );
}

function Lines({ question, lines }: { question: Question; lines: FunctionRow[] }): VNode | null {
  const { file } = useSelection();
  const wanted = Number(useRoute().parameters.line);
  const known = lines.filter((row) => row.file !== null);
  const chosen = known.find(({ line }) => line === wanted) ?? known[0];
  if (!chosen?.file || !chosen.line) return null;
  // Overloads and generic instances may share a line.
  const totals = new Map<number, number>();
  for (const row of known.filter((row) => row.file === chosen.file))
    totals.set(row.line ?? 0, (totals.get(row.line ?? 0) ?? 0) + costsOf(row).total);
  const notes = new Map([...totals].map(([line, total]) => [line, question.cost.format(total)]));
  return (
    <>
      {notes.size > 1 && (
        <nav class="line-links" aria-label="Lines">
          <span class="muted">Its costliest lines:</span>
          {[...notes].slice(0, LINES_OFFERED).map(([line, note]) => (
            <a key={line} href={linkWith({ line })} aria-current={line === chosen.line ? "true" : undefined}>
              {placeOf({ ...chosen, line })} <span class="muted">{note}</span>
            </a>
          ))}
        </nav>
      )}
      <SourceView source={file.id} path={chosen.file} line={chosen.line} notes={notes} />
    </>
  );
}

function Focus({ question, row }: { question: Question; row: FunctionRow }): VNode {
  const { self, total, error } = costsOf(row);
  const { format } = question.cost;
  return (
    <h3 class="focus">
      <FrameName frame={row} />
      <span>
        {format(total)} {formatError(error)}
        <span class="muted">
          , {formatShare(total, question.total)} of all{self > 0 && `, ${format(self)} in itself`}
        </span>
      </span>
    </h3>
  );
}

/** One function between its callers and its callees, by default the costliest. */
export function FunctionView({ question }: { question: Question }): VNode {
  const { function: name, assembly } = useRoute().parameters;
  const parameters = { ...question.parameters, view: "callers", function: name, assembly: name && assembly };
  const asked = useStacks<FunctionsAnswer>(topList(parameters));
  useEffect(() => scrollTo(0, 0), [name]);
  if (name && asked.failure?.isLack && !isReport) {
    return (
      <Empty title={`No stack with this cost has ${name}.`}>
        Choose another cost, or <a href={linkWith(OF_ONE_VIEW)}>see all functions</a>.
      </Empty>
    );
  }
  if (asked.failure) return <Failed failure={asked.failure} />;
  if (!asked.answer) return <Loading text={asked.progress} />;
  const { rows, rows_omitted: omitted, lines = [], warnings } = asked.answer;
  const focus = rows.find(({ role }) => role === "function");
  return (
    <>
      <Warnings of={{ warnings: warnings.filter((warning) => !question.warnings.includes(warning)) }} />
      <Neighbours question={question} rows={rows} role="caller" />
      {focus && <Focus question={question} row={focus} />}
      <Lines question={question} lines={lines} />
      <Neighbours question={question} rows={rows} role="callee" />
      {omitted && <p class="muted">{omitted} smaller callers or callees are left out.</p>}
    </>
  );
}
