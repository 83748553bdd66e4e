// The objects that a view is about, as the URL names them and as a request does.
import type { Answer, Parameters } from "../../api/client";
import type { Route } from "../../route";

export const GROUPINGS = ["type", "namespace", "assembly", "generation", "root", "dominator"] as const;
export type Grouping = (typeof GROUPINGS)[number];

export const FATES = ["new", "survived", "dead"] as const;
export type Fate = (typeof FATES)[number];

export interface ObjectSet {
  source: string;
  /** The groups that the objects are all in. Each is a parameter of the URL. */
  scope: Partial<Record<Grouping, string>>;
  /** Without `only`, views show the growth since then. */
  baseline?: string;
  only?: Fate;
}

export interface Group {
  name: string;
  count: number;
  bytes: number;
  retained: number;
}

export interface HeapAnswer extends Answer {
  objects: number;
  bytes: number;
  live_bytes: number;
  dead_bytes: number;
  rows: Group[];
}

export function scopeOf(parameters: Route["parameters"]): ObjectSet["scope"] {
  return Object.fromEntries(GROUPINGS.filter((by) => parameters[by]).map((by) => [by, parameters[by]]));
}

export function requestOf({ source, scope, baseline, only }: ObjectSet): Parameters {
  return { source, baseline, only, within: Object.entries(scope).map(([by, name]) => `${by}=${name}`) };
}

export function isGrowth(set: ObjectSet): boolean {
  return set.baseline !== undefined && !set.only;
}

/** For the views that cannot show growth. */
export function withoutGrowth(set: ObjectSet): ObjectSet {
  return set.only ? set : { ...set, baseline: undefined };
}

/** The snapshot that the set's addresses are from. */
export function homeOf({ source, baseline, only }: ObjectSet): string {
  return only === "dead" && baseline ? baseline : source;
}

/** The first is the default. Of one type, the question is whose its objects are. */
export function groupingsFor({ scope }: ObjectSet): [Grouping, ...Grouping[]] {
  if (scope.type) return ["dominator", "root", "generation"];
  return ["type", ...GROUPINGS.filter((by) => by !== "type" && !scope[by])];
}
