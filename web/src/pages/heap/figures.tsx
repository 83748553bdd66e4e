import type { ComponentChildren, VNode } from "preact";

export interface Figure {
  label: string;
  /** Undefined until it is known. */
  value?: string;
  note?: string;
  class?: string;
  link?: string;
}

/** A row of large numbers, with `children` as a remark beside them. */
export function Figures({ figures, children }: { figures: Figure[]; children?: ComponentChildren }): VNode {
  return (
    <ul class="set-figures" aria-label="Totals">
      {figures.map(({ label, value, note, link, class: tone }) => {
        const Box = link ? "a" : "div";
        return (
          <li key={label}>
            <Box href={link}>
              <span>{label}</span> <strong class={tone}>{value ?? "–"}</strong> <small>{note}</small>
            </Box>
          </li>
        );
      })}
      {children && (
        <li class="remark">
          <p>{children}</p>
        </li>
      )}
    </ul>
  );
}
