import "./table.css";
import type { ComponentChildren, VNode } from "preact";
import { formatCount } from "../format";
import { linkWith, useRoute } from "../route";

const ROWS_ON_A_PAGE = 50;

export interface Column<Row> {
  heading: string;
  cell: (row: Row) => ComponentChildren;
  /** What the heading means. */
  help?: string;
  /** A number makes it a column of numbers. Either kind lets the user sort by it. */
  number?: (row: Row) => number;
  text?: (row: Row) => string;
  /** Draws the number's size as a bar too. */
  hasBar?: boolean;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** The heading that the rows are sorted by until the user chooses; without it, they stay as they are. */
  sortedBy?: string;
  /** Goes before the URL's parameters `sort` and `page`, where a view has several tables. */
  prefix?: string;
  /** The rows are one page of a longer list, which sorting them would misrepresent. */
  isPart?: boolean;
}

function sortRows<Row>(rows: Row[], column: Column<Row> | undefined, isReversed: boolean): Row[] {
  const { number, text } = column ?? {};
  const sorted = [...rows];
  if (number) sorted.sort((a, b) => number(b) - number(a));
  else if (text) sorted.sort((a, b) => (text(a) < text(b) ? -1 : 1));
  return isReversed ? sorted.reverse() : sorted;
}

/** Up and down go from a row's link to that of the next. */
function moveFocus(event: KeyboardEvent): void {
  const row = event.target instanceof Element ? event.target.closest("tr") : null;
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  const target = next?.querySelector<HTMLElement>("a, button, input");
  if (!target) return;
  event.preventDefault();
  target.focus();
}

/** The page that a parameter of the URL names, kept within a list of `total` rows. */
export function pageOf(parameter: string | undefined, size: number, total = Infinity): number {
  return Math.max(Math.min(Math.floor(Number(parameter)) || 1, Math.ceil(total / size)), 1);
}

/** `page` counts from 1, and is the URL's `parameter`. */
export function Pager(props: { parameter: string; page: number; size: number; total: number }): VNode | null {
  const { parameter, page, size, total } = props;
  if (total <= size) return null;
  const step = (to: number, text: string): VNode =>
    to >= 1 && (to - 1) * size < total ? <a href={linkWith({ [parameter]: to })}>{text}</a> : <span>{text}</span>;
  return (
    <nav class="pager" aria-label="Pages of the list">
      {formatCount((page - 1) * size + 1)} to {formatCount(Math.min(page * size, total))} of {formatCount(total)}
      {step(page - 1, "Previous")}
      {step(page + 1, "Next")}
    </nav>
  );
}

export function Table<Row>({ label, columns, rows, sortedBy, prefix = "", isPart }: TableProps<Row>): VNode {
  const { parameters } = useRoute();
  const [sortParameter, pageParameter] = [`${prefix}sort`, `${prefix}page`];
  const chosen = isPart ? "" : (parameters[sortParameter] ?? "");
  const userColumn = columns.find(({ heading }) => chosen === heading || chosen === `-${heading}`);
  const sortColumn = userColumn ?? columns.find(({ heading }) => heading === sortedBy);
  const isReversed = userColumn !== undefined && chosen !== userColumn.heading;
  const page = pageOf(parameters[pageParameter], ROWS_ON_A_PAGE, rows.length);
  const shown = sortRows(rows, sortColumn, isReversed).slice((page - 1) * ROWS_ON_A_PAGE, page * ROWS_ON_A_PAGE);
  const largest = columns.map(({ hasBar, number }) =>
    hasBar && number ? rows.reduce((most, row) => Math.max(most, Math.abs(number(row))), 0) : 0,
  );

  const heading = (column: Column<Row>): VNode => {
    const isSorted = column === sortColumn;
    const sort = (isSorted && !isReversed ? "-" : "") + column.heading;
    const order = isReversed === (column.number === undefined) ? "descending" : "ascending";
    return (
      <th class={column.number && "number"} title={column.help} aria-sort={isSorted ? order : undefined}>
        {!isPart && (column.number ?? column.text) ? (
          <a href={linkWith({ [sortParameter]: sort, [pageParameter]: undefined })}>{column.heading}</a>
        ) : (
          column.heading
        )}
      </th>
    );
  };
  const cell = (row: Row, column: Column<Row>, most = 0): VNode => (
    <td
      class={column.number && (most ? "number bar" : "number")}
      style={most ? { "--share": Math.abs(column.number?.(row) ?? 0) / most } : undefined}
    >
      {column.cell(row)}
    </td>
  );
  return (
    <div>
      <table class="table" aria-label={label} onKeyDown={moveFocus}>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody>
          {shown.map((row, place) => (
            <tr key={place}>{columns.map((column, index) => cell(row, column, largest[index]))}</tr>
          ))}
        </tbody>
      </table>
      <Pager parameter={pageParameter} page={page} size={ROWS_ON_A_PAGE} total={rows.length} />
    </div>
  );
}
