import type { VNode } from "preact";
import type { Answer } from "../../api/client";
import { useAnswer } from "../../api/use-answer";
import { formatBytes, formatCount, plural } from "../../format";
import { choiceOf, useRoute } from "../../route";
import { Card } from "../../ui/card";
import { SearchBox, Segments, Toolbar, matches } from "../../ui/controls";
import { TypeName } from "../../ui/name";
import { Answered, Empty, WithSnapshot } from "../../ui/states";
import { type Column, Table } from "../../ui/table";

interface Group {
  name: string;
  count: number;
  bytes: number;
  retained: number;
}

interface HeapAnswer extends Answer {
  objects: number;
  bytes: number;
  rows: Group[];
}

const GROUPINGS = ["type", "namespace", "assembly", "generation", "root", "dominator"] as const;

const COLUMNS: Column<Group>[] = [
  { heading: "Name", cell: (row) => <TypeName name={row.name} />, text: (row) => row.name },
  { heading: "Count", cell: (row) => formatCount(row.count), number: (row) => row.count },
  { heading: "Size", cell: (row) => formatBytes(row.bytes), number: (row) => row.bytes, hasBar: true },
  {
    heading: "Retained",
    help: "Their size, and all that only they keep alive",
    cell: (row) => formatBytes(row.retained),
    number: (row) => row.retained,
    hasBar: true,
  },
];

function Groups({ source }: { source: string }): VNode {
  const { parameters } = useRoute();
  const by = choiceOf(parameters.by, GROUPINGS);
  const asked = useAnswer<HeapAnswer>("heap", { source, by, top: 0 });
  const total = asked.answer && `${formatBytes(asked.answer.bytes)} in ${plural(asked.answer.objects, "live object")}`;
  return (
    <Card title="Live objects" aside={<span class="muted">{total}</span>}>
      <Toolbar>
        <Segments
          label="Group by"
          parameter="by"
          value={by}
          options={GROUPINGS.map((name) => [name, name])}
          resets={{ page: undefined }}
        />
        <SearchBox label="Search" />
      </Toolbar>
      <Answered to={asked}>
        {(answer) => {
          const rows = answer.rows.filter((row) => matches(row.name, parameters.search));
          if (!rows.length) return <Empty title="Nothing matches.">Try fewer words.</Empty>;
          return <Table label="Groups" columns={COLUMNS} rows={rows} sortedBy="Size" />;
        }}
      </Answered>
    </Card>
  );
}

export function HeapPage(): VNode {
  return <WithSnapshot>{(snapshot) => <Groups source={snapshot.id} />}</WithSnapshot>;
}
