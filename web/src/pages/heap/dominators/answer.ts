import type { Answer } from "../../../api/client";
import { linkWith } from "../../../route";
import type { Nested } from "../nest";

interface DominatorRow {
  depth: number;
  /** Null for the row that stands for the rest of its siblings. */
  id: number | null;
  name: string;
  root: string | null;
  count: number;
  bytes: number;
  retained: number;
  has_children: boolean;
  address: string | null;
}

export type Dominator = Nested<DominatorRow>;

export interface DominatorsAnswer extends Answer {
  at: number;
  retained: number;
  trail: { id: number; name: string; root: string | null }[];
  rows: DominatorRow[];
}

/** An id holds in one snapshot only, so the URL has both. */
export function linkToZoom(source: string, id: number): string {
  return linkWith({ zoom: id ? `${source}-${id}` : undefined, open: undefined });
}

export function zoomOf(source: string, parameter: string | undefined): string | undefined {
  const [zoomed, id] = parameter?.split("-") ?? [];
  return zoomed === source ? id : undefined;
}

/** The answer about the row `id`, as far as `whole` has it. A report holds no other. */
export function zoomWithin(whole: DominatorsAnswer, id: string | undefined): DominatorsAnswer {
  const trail: DominatorsAnswer["trail"] = [];
  for (const [index, row] of whole.rows.entries()) {
    if (row.id === null) continue;
    trail.splice(row.depth, Infinity, { ...row, id: row.id });
    if (String(row.id) !== id) continue;
    const later = whole.rows.slice(index + 1);
    const end = later.findIndex(({ depth }) => depth <= row.depth);
    const rows = later
      .slice(0, end < 0 ? undefined : end)
      .map((each) => ({ ...each, depth: each.depth - row.depth - 1 }));
    return { ...whole, at: row.id, retained: row.retained, trail, rows };
  }
  return whole;
}
