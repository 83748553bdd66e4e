import type { ComponentChildren, VNode } from "preact";
import { linkTo, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { TypeName } from "../../ui/name";
import { linkToSet } from "./links";
import { GROUPINGS, type ObjectSet } from "./set";

export function Filter({ text, without }: { text: string; without: string }): VNode {
  return (
    <a class="chip filter" href={without} title="Remove this filter" aria-label={`Remove the filter: ${text}`}>
      <span class="name">{text}</span> <span aria-hidden="true">×</span>
    </a>
  );
}

/** Names the set, and lets the user widen it again. `children` are further filters. */
export function Heading(props: { set: ObjectSet; title: string; children?: ComponentChildren }): VNode {
  const { set } = props;
  const { type } = set.scope;
  const { page } = useRoute();
  const hasStacks = useSelection().file.stack_kinds.includes("managed");
  return (
    <div class="set-heading">
      <h1>{type ? <TypeName name={type} /> : props.title}</h1>
      {props.children}
      {GROUPINGS.filter((by) => set.scope[by]).map((by) => (
        <Filter
          key={by}
          text={by === "type" ? "this type only" : `${by}: ${set.scope[by] ?? ""}`}
          without={linkToSet(page, set, { [by]: undefined })}
        />
      ))}
      {set.only && <a href={linkToSet("compare", { ...set, only: undefined })}>Compare</a>}
      {type && hasStacks && (
        <a class="aside" href={linkTo("allocations", { kind: "managed", type })}>
          Where it is allocated →
        </a>
      )}
    </div>
  );
}
