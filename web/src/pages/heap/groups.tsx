import type { VNode } from "preact";
import { useAnswer } from "../../api/use-answer";
import { choiceOf, useRoute } from "../../route";
import { Answered, Empty } from "../../ui/states";
import type { Column } from "../../ui/table";
import { RETAINED_HELP, bytesColumn, countColumn } from "./columns";
import { GroupTable, GroupToolbar } from "./group-table";
import { type Group, type HeapAnswer, type ObjectSet, groupingsFor, requestOf } from "./set";

const COLUMNS: Column<Group>[] = [
  countColumn("Count", (row) => row.count),
  bytesColumn("Size", (row) => row.bytes, "The objects themselves"),
  bytesColumn("Retained", (row) => row.retained, RETAINED_HELP),
];

export function Groups({ set }: { set: ObjectSet }): VNode {
  const by = choiceOf(useRoute().parameters.by, groupingsFor(set));
  const asked = useAnswer<HeapAnswer>("heap", { ...requestOf(set), by, top: 0 });
  return (
    <>
      <GroupToolbar set={set} by={by} />
      <Answered to={asked}>
        {({ rows }) =>
          rows.length ? (
            <GroupTable label="Groups" set={set} by={by} rows={rows} columns={COLUMNS} sortedBy="Size" />
          ) : (
            <NoObjects />
          )
        }
      </Answered>
    </>
  );
}

export function NoObjects(): VNode {
  return <Empty title="There are no such objects.">Choose another snapshot, or remove a filter above.</Empty>;
}
