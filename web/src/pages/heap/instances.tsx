import type { VNode } from "preact";
import type { Answer } from "../../api/client";
import { useAnswer } from "../../api/use-answer";
import { useRoute } from "../../route";
import { Toggle, Toolbar } from "../../ui/controls";
import { Answered } from "../../ui/states";
import { type Column, Pager, Table, pageOf } from "../../ui/table";
import { RETAINED_HELP, bytesColumn } from "./columns";
import { NoObjects } from "./groups";
import { BriefTypeName, RootName, ObjectLink } from "./links";
import { Value } from "./object/value";
import { type ObjectSet, homeOf, requestOf } from "./set";

interface Instance {
  address: string;
  type: string;
  bytes: number;
  retained: number;
  generation: string;
  root: string | null;
  value?: string | null;
}

interface ObjectsAnswer extends Answer {
  objects: number;
  rows: Instance[];
}

const PAGE_SIZE = 50;

function columnsFor(set: ObjectSet, rows: Instance[]): Column<Instance>[] {
  const type: Column<Instance> = { heading: "Type", cell: (row) => <BriefTypeName name={row.type} /> };
  const value: Column<Instance> = { heading: "Value", cell: (row) => <Value type={row.type} value={row.value} /> };
  return [
    { heading: "Address", cell: (row) => <ObjectLink source={homeOf(set)} address={row.address} /> },
    { heading: "Generation", cell: (row) => row.generation },
    ...(set.scope.type ? [] : [type]),
    ...(rows.some((row) => typeof row.value === "string") ? [value] : []),
    { heading: "Root", cell: (row) => <RootName name={row.root ?? ""} /> },
    bytesColumn("Size", (row) => row.bytes),
    bytesColumn("Retained", (row) => row.retained, RETAINED_HELP),
  ];
}

export function Instances({ set }: { set: ObjectSet }): VNode {
  const { parameters } = useRoute();
  const page = pageOf(parameters.page, PAGE_SIZE);
  const asked = useAnswer<ObjectsAnswer>("objects", {
    ...requestOf(set),
    type: "*",
    top: PAGE_SIZE,
    skip: (page - 1) * PAGE_SIZE || undefined,
    "show-values": parameters.values !== undefined,
  });
  return (
    <>
      <Toolbar>
        <p class="explanation">Those that retain the most come first.</p>
        <Toggle label="Show values" parameter="values" />
      </Toolbar>
      <Answered to={asked}>
        {({ objects, rows }) =>
          objects ? (
            <div class="instances">
              <Table label="Instances" columns={columnsFor(set, rows)} rows={rows} isPart />
              <Pager
                parameter="page"
                page={Math.min(page, Math.ceil(objects / PAGE_SIZE) + 1)}
                size={PAGE_SIZE}
                total={objects}
              />
            </div>
          ) : (
            <NoObjects />
          )
        }
      </Answered>
    </>
  );
}
