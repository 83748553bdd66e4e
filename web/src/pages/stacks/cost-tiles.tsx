import type { VNode } from "preact";
import { linkWith } from "../../route";
import type { Summary } from "./answers";
import { type Cost, totalOf } from "./costs";

/** The total of each cost that the file can tell, as a link to its stacks. `usual` is of the default cost. */
export function CostTiles({ costs, chosen, usual }: { costs: Cost[]; chosen?: Cost; usual: Summary }): VNode {
  return (
    <nav class="cost-tiles" aria-label="Cost">
      {costs.map((cost) => {
        const total = totalOf(usual, cost);
        if (total === undefined) return null;
        const link = linkWith({ cost: cost.name === usual.cost ? undefined : cost.name, page: undefined });
        return (
          <a key={cost.name} href={link} title={cost.help} aria-current={cost === chosen ? "true" : undefined}>
            <span>{cost.title}</span> <b>{cost.format(total)}</b>
          </a>
        );
      })}
    </nav>
  );
}
