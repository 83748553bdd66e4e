import type { Answer } from "../../../api/client";

export interface Step {
  type: string;
  /** The one that leads on from it. */
  field: string | null;
  fold: "inside" | "loop" | "detour" | null;
  is_users: boolean;
  /** The async method that it is a call of. */
  call: string | null;
}

export interface Path {
  count: number;
  bytes: number;
  root: string;
  steps: Step[];
}

export interface PathsAnswer extends Answer {
  count: number;
  bytes: number;
  paths: Path[];
  paths_omitted?: number;
}

/** A root, or a step with the insides of its collection. */
export interface Stop {
  kind: "root" | "user" | "framework" | "run";
  name: string;
  call?: string | null;
  field: string;
  /** Whether a linked list or a tree leads to it. */
  isChained?: boolean;
}

export function stopsOf({ root, steps }: Path): Stop[] {
  let last: Stop = { kind: "root", name: root, field: "" };
  const stops = [last];
  let isChained = false;
  for (const { type, field, fold, is_users, call } of steps) {
    if (fold === "loop") isChained = true;
    if (fold === "inside") last.field = field?.startsWith("[]") ? field : ["[]", field].filter(Boolean).join(".");
    if (fold) continue;
    last = { kind: is_users ? "user" : "framework", name: type, call, field: field ?? "", isChained };
    stops.push(last);
    isChained = false;
  }
  return stops;
}
