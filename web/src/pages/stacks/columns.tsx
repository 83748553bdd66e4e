import type { Column } from "../../ui/table";
import { formatShare } from "../../format";
import type { Costs } from "./answers";
import { formatError } from "./costs";
import type { Question } from "./question";

/** Self, Total, its share, and its error if any of `rows` has one. */
export function costColumns<Row extends Costs>(
  { cost, total }: Question,
  rows: Costs[],
  hasSelf = true,
): Column<Row>[] {
  const self: Column<Row> = {
    heading: "Self",
    help: "In the function itself",
    cell: (row) => (row.self ? cost.format(row.self) : ""),
    number: (row) => row.self,
    hasBar: true,
  };
  const error: Column<Row> = {
    heading: "Error",
    help: "The total comes from a sample. 19 times in 20 the truth is within this",
    cell: (row) => <span class="muted">{formatError(row.error)}</span>,
    number: (row) => row.error ?? 0,
  };
  return [
    ...(hasSelf ? [self] : []),
    {
      heading: "Total",
      help: hasSelf ? "With all that it calls" : undefined,
      cell: (row) => cost.format(row.total),
      number: (row) => row.total,
      hasBar: true,
    },
    {
      heading: "Share",
      help: "The total, as a part of the whole",
      cell: (row) => formatShare(row.total, total),
      number: (row) => row.total,
    },
    ...(rows.some((row) => typeof row.error === "number") ? [error] : []),
  ];
}
