import type { VNode } from "preact";
import { type Answer, type Parameters, fetchAnswer, keyOf } from "../../api/client";
import { useAnswer } from "../../api/use-answer";
import { Answered } from "../../ui/states";
import type { Column } from "../../ui/table";
import { type Batch, type Children, SIBLINGS_AT_ONCE } from "../../ui/tree-lines";
import { TreeTable } from "../../ui/tree-table";
import { asChange, bytesColumn, countColumn } from "./columns";
import { NoObjects } from "./groups";
import { GroupName, TypeLink } from "./links";
import { type Nested, nest } from "./nest";
import { type ObjectSet, homeOf, isGrowth, requestOf } from "./set";

interface Reference {
  depth: number;
  kind: "type" | "root";
  name: string;
  fields: string | null;
  count: number;
  bytes: number;
  referenced: number;
  omitted: number;
  count_change?: number;
  bytes_change?: number;
  referenced_change?: number;
}

interface RefsAnswer extends Answer {
  rows: Reference[];
  rows_omitted?: number;
}

type Row = Nested<Reference>;

const DEEPEST = 16;
/** A row that has this share of its top row is open at first. */
const MAJOR_SHARE = 0.2;

/** From the top row down to `row`. */
function trailOf(row: Row | undefined): Row[] {
  return row ? [...trailOf(row.parent), row] : [];
}

function repeats(row: Row): boolean {
  return trailOf(row.parent).some(({ name }) => name === row.name);
}

function weightOf(row: Row | undefined): number {
  return row?.referenced_change ?? row?.referenced ?? 0;
}

/** The rows below `parent`, or the top rows: first those at hand, then more from the server. */
function below(request: Parameters, parent: Row | undefined, known: Batch<Row>): Children<Row> {
  if (known.rows.length && !known.omitted) return known.rows;
  return async (skip, signal) => {
    if (!skip && known.rows.length) return known;
    const trail = trailOf(parent);
    const through = trail.map(({ name }) => name).join("\n");
    const answer = await fetchAnswer<RefsAnswer>(
      "refs",
      { ...request, through, depth: 1, top: skip + SIBLINGS_AT_ONCE },
      signal,
    );
    const top = { children: nest(answer.rows), omitted: answer.rows_omitted ?? 0 };
    const found = trail.reduce<typeof top | undefined>(
      (above, { name }) => above?.children.find((row) => row.name === name),
      top,
    );
    return { rows: found?.children.slice(skip) ?? [], omitted: found?.omitted ?? 0 };
  };
}

function Label({ row, source, isIncoming }: { row: Row; source: string; isIncoming: boolean }): VNode {
  if (row.kind === "root")
    return (
      <span class="root">
        <GroupName by="root" name={row.name} />
      </span>
    );
  const fields = row.fields && <span class="field-name">{row.fields}</span>;
  return (
    <>
      {!isIncoming && fields} <TypeLink source={source} type={row.name} /> {isIncoming && fields}
      {repeats(row) && <span class="muted"> (as above)</span>}
    </>
  );
}

function numberColumns(set: ObjectSet, isIncoming: boolean): Column<Row>[] {
  const help = isIncoming ? "How much of the top row they lead to" : "All that they reach, themselves included";
  const columns: Column<Row>[] = [
    countColumn("Count", (row) => row.count_change ?? row.count),
    bytesColumn("Size", (row) => row.bytes_change ?? row.bytes, "The objects themselves: their shallow size"),
    bytesColumn("Referenced", weightOf, help),
  ];
  return isGrowth(set) ? columns.map(asChange) : columns;
}

export function requestOfReferences(set: ObjectSet, incoming: boolean): Parameters {
  const { type } = set.scope;
  // With a pattern, arrays and collections do not count as levels.
  return { ...requestOf(set), type: type && "*", incoming, depth: type ? (incoming ? 4 : 2) : 1 };
}

export function References({ set, isIncoming }: { set: ObjectSet; isIncoming: boolean }): VNode {
  const request = requestOfReferences(set, isIncoming);
  const asked = useAnswer<RefsAnswer>("refs", request);
  const columns: Column<Row>[] = [
    { heading: "Type", cell: (row) => <Label row={row} source={homeOf(set)} isIncoming={isIncoming} /> },
    ...numberColumns(set, isIncoming),
  ];
  const childrenOf = (row: Row): Children<Row> | undefined => {
    const reachesNothing = !isIncoming && !row.children.length && row.referenced === row.bytes && row.count > 0;
    if (row.kind === "root" || reachesNothing || repeats(row) || row.depth === DEEPEST) return undefined;
    return below(request, row, { rows: row.children, omitted: row.omitted });
  };
  const isOpenAtFirst = (row: Row): boolean =>
    set.scope.type !== undefined &&
    row.children.length > 0 &&
    (!row.parent || Math.abs(weightOf(row)) >= MAJOR_SHARE * Math.abs(weightOf(trailOf(row)[0])));
  return (
    <>
      <p class="explanation">
        {isIncoming
          ? "Under each type is what refers to it, and by which fields. Referenced is how much of the top row that leads to."
          : "Under each type is what it refers to. Referenced is all that a row reaches, whether or not others hold it too."}
      </p>
      <Answered to={asked}>
        {(answer) =>
          answer.rows.length ? (
            <TreeTable
              key={keyOf("refs", request)}
              label={isIncoming ? "Referrers" : "References"}
              columns={columns}
              rows={below(request, undefined, { rows: nest(answer.rows), omitted: answer.rows_omitted ?? 0 })}
              keyOf={(row) => `${row.kind} ${row.name}`}
              childrenOf={childrenOf}
              isOpenAtFirst={isOpenAtFirst}
            />
          ) : (
            <NoObjects />
          )
        }
      </Answered>
    </>
  );
}
