import type { Answer } from "../../api/client";
import type { Fate } from "../heap/set";

/** The fates are there if objects were tracked. */
interface Difference extends Partial<Record<Fate, number>> {
  bytes: number;
  count_change: number;
  bytes_change: number;
}

export interface Change extends Difference {
  name: string;
  count: number;
}

export interface DiffAnswer extends Answer, Difference {
  objects: number;
  rows: Change[];
}
