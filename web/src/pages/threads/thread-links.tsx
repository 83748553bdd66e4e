import { Fragment, type VNode } from "preact";
import { linkWith } from "../../route";

const MOST_LINKS = 6;

/** Each narrows the diagram to its thread. */
export function ThreadLinks({ ids, names }: { ids: number[]; names: Map<number, string | null> }): VNode {
  return (
    <span class="thread-links">
      {ids.slice(0, MOST_LINKS).map((id, index) => (
        <Fragment key={id}>
          {index > 0 && ", "}
          <a href={linkWith({ thread: id, search: undefined, page: undefined })}>{id}</a>
          {ids.length === 1 && names.get(id) && <span class="name"> {names.get(id)}</span>}
        </Fragment>
      ))}
      {ids.length > MOST_LINKS && ` and ${ids.length - MOST_LINKS} more`}
    </span>
  );
}
