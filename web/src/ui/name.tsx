import "./name.css";
import type { VNode } from "preact";

const NAMESPACES = /\b(?:[A-Za-z_]\w*\.)+(?=[A-Za-z_])/g;

/** "Dictionary<Guid, Object>" */
export function shortTypeName(name: string): string {
  return name.replace(NAMESPACES, "");
}

/** A type's name with its namespaces faint, so that the eye finds the rest. */
export function TypeName({ name }: { name: string }): VNode {
  const parts = name.split(new RegExp(`(${NAMESPACES.source})`));
  return (
    <span class="name" title={name}>
      {parts.map((part, index) =>
        index % 2 ? (
          <span key={index} class="namespace">
            {part}
          </span>
        ) : (
          part
        ),
      )}
    </span>
  );
}
