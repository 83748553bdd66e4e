// Columns of numbers that several tables have.
import { formatBytes, formatChange, formatCount } from "../../format";
import type { Column } from "../../ui/table";

export const RETAINED_HELP = "Their size, and all that only they keep alive";

export function countColumn<Row>(heading: string, number: (row: Row) => number): Column<Row> {
  return { heading, number, cell: (row) => formatCount(number(row)) };
}

export function bytesColumn<Row>(heading: string, number: (row: Row) => number, help?: string): Column<Row> {
  return { heading, number, help, hasBar: true, cell: (row) => formatBytes(number(row)) };
}

/** `column` with a sign and a colour. */
export function asChange<Row>(column: Column<Row>): Column<Row> {
  const cell: Column<Row>["cell"] = (row) => {
    const change = column.number?.(row) ?? 0;
    return <span class={classOfChange(change)}>{formatChange(change, column.hasBar ? formatBytes : formatCount)}</span>;
  };
  return { ...column, cell };
}

export function classOfChange(change: number): string {
  if (!change) return "muted";
  return change > 0 ? "grew" : "shrank";
}
