// An object's fields and its referrers, as trees that lead on from object to object.
import type { VNode } from "preact";
import { type Parameters, fetchAnswer } from "../../../api/client";
import { useRoute } from "../../../route";
import { Card } from "../../../ui/card";
import { Toggle } from "../../../ui/controls";
import type { Column } from "../../../ui/table";
import { type Batch, type Children, SIBLINGS_AT_ONCE } from "../../../ui/tree-lines";
import { TreeTable } from "../../../ui/tree-table";
import { BriefTypeName, GroupName, ObjectLink } from "../links";
import type { Field, ObjectAnswer, Referrer } from "./answer";
import { Value } from "./value";

interface Props {
  source: string;
  object: ObjectAnswer;
}

type Placed<Row> = Row & { place: number };

function listOf<Row>(
  request: Parameters,
  pick: (object: ObjectAnswer) => Batch<Row>,
  known?: ObjectAnswer,
): Children<Placed<Row>> {
  return async (skip, signal) => {
    const object =
      (skip ? undefined : known) ??
      (await fetchAnswer<ObjectAnswer>("object", { ...request, top: skip + SIBLINGS_AT_ONCE }, signal));
    const { rows, omitted } = pick(object);
    return { rows: rows.map((row, place) => ({ ...row, place })).slice(skip), omitted };
  };
}

const fieldsOf = (object: ObjectAnswer): Batch<Field> => ({ rows: object.fields, omitted: object.fields_omitted ?? 0 });
const referrersOf = (object: ObjectAnswer): Batch<Referrer> => ({
  rows: object.referrers,
  omitted: object.referrers_omitted ?? 0,
});

function Content({ source, field }: { source: string; field: Field }): VNode {
  const { type, address, value } = field;
  if (address === null && value === null) return <span class="muted">{type ? "hidden" : "null"}</span>;
  return (
    <>
      {address && <ObjectLink source={source} address={address} />} <Value type={type} value={value} />
    </>
  );
}

export function Fields({ source, object }: Props): VNode {
  const showsValues = useRoute().parameters.values !== undefined;
  const request = { source, "show-values": showsValues };
  const columns: Column<Placed<Field>>[] = [
    {
      heading: "Field",
      cell: ({ name }) => (
        <span class="name" title={name}>
          {name}
        </span>
      ),
    },
    { heading: "Type", cell: ({ type }) => type && <BriefTypeName name={type} /> },
    { heading: "Value", cell: (field) => <Content source={source} field={field} /> },
  ];
  return (
    <Card title="Fields" aside={<Toggle label="Show values" parameter="values" />}>
      {object.value !== null && (
        <p>
          <Value type={object.type} value={object.value} />
        </p>
      )}
      {object.fields.length > 0 && (
        <TreeTable
          key={String(showsValues)}
          label="Fields"
          columns={columns}
          rows={listOf({ ...request, address: object.address }, fieldsOf, object)}
          keyOf={({ place }) => String(place)}
          childrenOf={({ address, type }) =>
            address && type !== "System.String" ? listOf({ ...request, address }, fieldsOf) : undefined
          }
        />
      )}
      {!object.fields.length && object.value === null && (
        <p class="muted">
          {object.type === "System.String" && !showsValues
            ? "Its text may be a secret, and is hidden until you show values."
            : "It refers to nothing, and the snapshot has no values of it."}
        </p>
      )}
    </Card>
  );
}

function Holder({ source, referrer }: { source: string; referrer: Referrer }): VNode {
  const { root, address, type, field } = referrer;
  if (address === null)
    return (
      <span class="root">
        <GroupName by="root" name={root ?? ""} />
      </span>
    );
  return (
    <>
      <ObjectLink source={source} address={address} /> <BriefTypeName name={type ?? ""} />{" "}
      {field && <span class="field-name">{field}</span>}
    </>
  );
}

export function Referrers({ source, object }: Props): VNode {
  return (
    <Card title="Referred to by">
      {object.referrers.length ? (
        <TreeTable<Placed<Referrer>>
          label="Referrers"
          parameter="open-referrers"
          columns={[
            { heading: "Object and field", cell: (referrer) => <Holder source={source} referrer={referrer} /> },
          ]}
          rows={listOf({ source, address: object.address }, referrersOf, object)}
          keyOf={({ place }) => String(place)}
          childrenOf={({ address }) => (address ? listOf({ source, address }, referrersOf) : undefined)}
        />
      ) : (
        <p class="muted">Nothing refers to it.</p>
      )}
    </Card>
  );
}
