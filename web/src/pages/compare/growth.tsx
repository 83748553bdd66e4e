import type { VNode } from "preact";
import { useAnswer } from "../../api/use-answer";
import { formatCount } from "../../format";
import { choiceOf, useRoute } from "../../route";
import { Answered, Empty } from "../../ui/states";
import type { Column } from "../../ui/table";
import { asChange, bytesColumn, countColumn } from "../heap/columns";
import { GroupTable, GroupToolbar } from "../heap/group-table";
import { linkToSet } from "../heap/links";
import { FATES, type Fate, type Grouping, type ObjectSet, groupingsFor, requestOf } from "../heap/set";
import type { Change, DiffAnswer } from "./answer";
import { FATE_NOTES, FATE_TITLES } from "./changes";

const COLUMNS: Column<Change>[] = [
  asChange(countColumn("Count", (row) => row.count_change)),
  asChange(bytesColumn("Size", (row) => row.bytes_change)),
  countColumn("Count now", (row) => row.count),
  { ...bytesColumn("Size now", (row) => row.bytes), hasBar: false },
];

function fateColumn(set: ObjectSet, by: Grouping, only: Fate): Column<Change> {
  const cell = ({ name, [only]: count = 0 }: Change): VNode =>
    count ? (
      <a class="fate" href={linkToSet("heap", { ...set, only }, { [by]: name })}>
        {formatCount(count)}
      </a>
    ) : (
      <span class="muted">0</span>
    );
  return {
    heading: FATE_TITLES[only],
    help: `Objects that are ${FATE_NOTES[only]}`,
    number: (row) => row[only] ?? 0,
    cell,
  };
}

export function Growth({ set }: { set: ObjectSet }): VNode {
  const by = choiceOf(useRoute().parameters.by, groupingsFor(set));
  const asked = useAnswer<DiffAnswer>("diff", { ...requestOf(set), by, top: 0 });
  return (
    <>
      <GroupToolbar set={set} by={by} />
      <Answered to={asked}>
        {(answer) => {
          if (!answer.rows.length)
            return <Empty title="Nothing has changed.">Choose snapshots that are further apart.</Empty>;
          const fates = FATES.filter((fate) => fate in answer).map((fate) => fateColumn(set, by, fate));
          return (
            <div class="growth">
              <GroupTable
                label="Growth"
                set={set}
                by={by}
                rows={answer.rows}
                columns={[...COLUMNS, ...fates]}
                sortedBy="Size"
              />
            </div>
          );
        }}
      </Answered>
    </>
  );
}
