import type { Answer } from "../../../api/client";

export interface Field {
  name: string;
  type: string | null;
  address: string | null;
  value: string | null;
}

/** A root, or an object. */
export interface Referrer {
  root: string | null;
  address: string | null;
  type: string | null;
  field: string | null;
}

export interface ObjectStep {
  address: string | null;
  /** Null where `repeat` objects are left out. */
  type: string | null;
  field: string | null;
  repeat: number;
}

export interface Frame {
  function: string;
  file?: string | null;
  line?: number | null;
}

export interface ObjectAnswer extends Answer {
  address: string;
  type: string;
  assembly: string | null;
  generation: string | null;
  bytes: number;
  length: number | null;
  value: string | null;
  live: boolean;
  retained: number;
  retained_objects: number;
  dominator: { address: string; type: string } | null;
  fields: Field[];
  fields_omitted?: number;
  referrers: Referrer[];
  referrers_omitted?: number;
  root: string | null;
  steps: ObjectStep[];
  stack: Frame[] | null;
}
