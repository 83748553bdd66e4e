import type { VNode } from "preact";
import { fetchAnswer } from "../../../api/client";
import type { Column } from "../../../ui/table";
import type { Children } from "../../../ui/tree-lines";
import { TreeTable } from "../../../ui/tree-table";
import { RETAINED_HELP, bytesColumn, countColumn } from "../columns";
import { RootName, ObjectLink, TypeLink } from "../links";
import { nest } from "../nest";
import { type ObjectSet, homeOf, requestOf } from "../set";
import type { Dominator, DominatorsAnswer } from "./answer";

/** A row that retains this share of the whole is open at first. */
const MAJOR_SHARE = 0.25;

function Label({ source, row }: { source: string; row: Dominator }): VNode {
  if (row.id === null) return <span class="muted">{row.name}</span>;
  return (
    <>
      <TypeLink source={source} type={row.name} /> {row.root && <RootName name={row.root} />}{" "}
      {row.address && <ObjectLink source={source} address={row.address} />}
    </>
  );
}

/** `rows` are the children of `at`. */
export function DominatorTree({ set, at, rows }: { set: ObjectSet; at: number; rows: Dominator[] }): VNode {
  const whole = rows.reduce((sum, row) => sum + row.retained, 0);
  const fetchAll =
    (id: number, known: number): Children<Dominator> =>
    async (_, signal) => {
      const answer = await fetchAnswer<DominatorsAnswer>(
        "dominators",
        { ...requestOf(set), at: id, depth: 1, top: 0 },
        signal,
      );
      return { rows: nest(answer.rows).slice(known), omitted: 0 };
    };
  const childrenOf = (row: Dominator): Children<Dominator> | undefined => {
    if (row.id === null) return fetchAll(row.parent?.id ?? at, (row.parent?.children ?? rows).length - 1);
    return row.has_children && !row.children.length ? fetchAll(row.id, 0) : row.children;
  };
  const columns: Column<Dominator>[] = [
    { heading: "Type", cell: (row) => <Label source={homeOf(set)} row={row} /> },
    countColumn("Count", (row) => row.count),
    { ...bytesColumn("Size", (row) => row.bytes, "The objects themselves"), hasBar: false },
    bytesColumn("Retained", (row) => row.retained, RETAINED_HELP),
  ];
  return (
    <TreeTable
      label="Dominators"
      columns={columns}
      rows={rows}
      keyOf={(row) => String(row.id)}
      childrenOf={childrenOf}
      isOpenAtFirst={(row) => row.children.length > 0 && row.retained >= MAJOR_SHARE * whole}
    />
  );
}
