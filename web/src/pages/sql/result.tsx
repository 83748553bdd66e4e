import type { VNode } from "preact";
import type { Answer } from "../../api/client";
import { formatCount, plural } from "../../format";
import { linkTo } from "../../route";
import { Card } from "../../ui/card";
import { Empty } from "../../ui/states";
import { type Column, Table } from "../../ui/table";

type Row = Record<string, string | number | null | undefined>;

export interface SqlAnswer extends Answer {
  columns: string[];
  rows: Row[];
  rows_omitted?: number;
}

const ADDRESS = /^0x[0-9a-f]{6,16}$/;
const SHORT_TEXT = 20;

function Value({ value }: { value: Row[string] }): VNode {
  if (value === null || value === undefined) return <span class="muted">NULL</span>;
  const text = String(value);
  if (ADDRESS.test(text)) return <a href={linkTo("heap", { address: text })}>{text}</a>;
  return (
    <span class="name" title={text}>
      {text}
    </span>
  );
}

function columnOf(name: string, rows: Row[]): Column<Row> {
  const isNumber = rows.every((row) => typeof row[name] !== "string");
  return {
    heading: name,
    cell: (row) => <Value value={row[name]} />,
    number: isNumber ? (row) => Number(row[name]) : undefined,
    text: (row) => String(row[name] ?? ""),
  };
}

export function Result({ answer: { columns, rows, rows_omitted } }: { answer: SqlAnswer }): VNode {
  const size = rows_omitted
    ? `The first ${formatCount(rows.length)} of ${plural(rows.length + rows_omitted, "row")}; OFFSET gives the rest`
    : plural(rows.length, "row");
  const long = columns.filter((name) => rows.some((row) => String(row[name]).length > SHORT_TEXT)).length;
  return (
    <Card title="Result" aside={<span class="muted">{size}</span>}>
      {rows.length ? (
        <div class="sql-result" style={{ "--long": long || 1, "--short": columns.length - long }}>
          <Table label="Rows" columns={columns.map((name) => columnOf(name, rows))} rows={rows} />
        </div>
      ) : (
        <Empty title="No row matches.">Loosen the conditions of the query.</Empty>
      )}
    </Card>
  );
}
