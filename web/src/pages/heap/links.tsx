import type { ComponentChildren, VNode } from "preact";
import type { Parameters } from "../../api/client";
import { linkTo, useRoute } from "../../route";
import { type Selection, useSelection } from "../../shell/selection";
import { TypeName, shortTypeName } from "../../ui/name";
import type { Grouping, ObjectSet } from "./set";

/** The parameters that select the snapshot `id`, which may be of another file or outside the time range. */
export function selecting({ sources, snapshots }: Selection, id: string): Parameters {
  const file = sources.find((source) => source.snapshots.some((snapshot) => snapshot.id === id));
  const isInRange = snapshots.some((snapshot) => snapshot.id === id);
  return { file: file?.id, snapshot: id, ...(!isInRange && { from: undefined, to: undefined }) };
}

/** A link to the set with `changes`, in its default view. */
export function linkToSet(page: string, { scope, baseline, only }: ObjectSet, changes: Parameters = {}): string {
  return linkTo(page, { ...scope, baseline, only, ...changes });
}

/** "static Store.Orders": without namespaces, but with the class. */
export function shortMemberName(name: string): string {
  return name.replace(/\b(?:\w+\.)+(?=\w+[.<+])/g, "");
}

export function RootName({ name }: { name: string }): VNode {
  return (
    <span class="name root" title={name}>
      {shortMemberName(name)}
    </span>
  );
}

/** Generic types lose their namespaces, as in the trees of the command line, to leave room for what follows. */
export function BriefTypeName({ name }: { name: string }): VNode {
  if (!name.includes("<")) return <TypeName name={name} />;
  return (
    <span class="name" title={name}>
      {shortTypeName(name)}
    </span>
  );
}

export function GroupName({ by, name }: { by: Grouping; name: string }): VNode {
  if (by === "type") return <TypeName name={name} />;
  return (
    <span class="name" title={name}>
      {name}
    </span>
  );
}

/** Opens the objects of the set that are in one group. */
export function GroupLink({ set, by, name }: { set: ObjectSet; by: Grouping; name: string }): VNode {
  return (
    <a href={linkToSet(useRoute().page, set, { [by]: name })}>
      <GroupName by={by} name={name} />
    </a>
  );
}

/** Opens all objects of a type in the snapshot `source`. */
export function TypeLink({ source, type }: { source: string; type: string }): VNode {
  return (
    <a href={linkTo("heap", { ...selecting(useSelection(), source), type })}>
      <BriefTypeName name={type} />
    </a>
  );
}

/** An address holds in one snapshot only, so the link names that. */
export function ObjectLink(props: { source: string; address: string; children?: ComponentChildren }): VNode {
  const { source, address } = props;
  return (
    <a href={linkTo("heap", { ...selecting(useSelection(), source), address })}>
      {props.children ?? <code class="address">{address}</code>}
    </a>
  );
}
