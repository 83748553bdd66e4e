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
