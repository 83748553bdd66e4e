// What the groups of a heap and of its growth share.
import type { VNode } from "preact";
import { useRoute } from "../../route";
import { SearchBox, Segments, Toolbar, matches } from "../../ui/controls";
import { Empty } from "../../ui/states";
import { type Column, Table } from "../../ui/table";
import { GroupLink } from "./links";
import { type Grouping, type ObjectSet, groupingsFor } from "./set";

const EXPLANATIONS: Partial<Record<Grouping, string>> = {
  generation: "An object starts in gen0 and moves up as it survives GCs. Large ones are in loh, pinned ones in poh.",
  root: "A root is where the GC starts to look: a static field, a local variable or a handle.",
  dominator: "Each object counts for the nearest instance of your own classes that alone keeps it alive.",
};

export function GroupToolbar({ set, by }: { set: ObjectSet; by: Grouping }): VNode {
  return (
    <>
      <Toolbar>
        <span class="field">
          <span class="muted">Group by</span>
          <Segments
            label="Group by"
            parameter="by"
            value={by}
            options={groupingsFor(set).map((name) => [name, name])}
            resets={{ page: undefined }}
          />
        </span>
        <SearchBox label="Search" />
      </Toolbar>
      {EXPLANATIONS[by] && <p class="explanation">{EXPLANATIONS[by]}</p>}
    </>
  );
}

/** `columns` follow the name, which opens the group. */
export function GroupTable<Row extends { name: string }>(props: {
  label: string;
  set: ObjectSet;
  by: Grouping;
  rows: Row[];
  columns: Column<Row>[];
  sortedBy: string;
}): VNode {
  const { search } = useRoute().parameters;
  const rows = props.rows.filter((row) => matches(row.name, search));
  if (!rows.length) return <Empty title="Nothing matches.">Try fewer words.</Empty>;
  const name: Column<Row> = {
    heading: "Name",
    cell: (row) => <GroupLink set={props.set} by={props.by} name={row.name} />,
    text: (row) => row.name,
  };
  return <Table label={props.label} columns={[name, ...props.columns]} rows={rows} sortedBy={props.sortedBy} />;
}
