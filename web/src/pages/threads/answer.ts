import type { Answer } from "../../api/client";

export interface Frame {
  function: string;
  assembly: string | null;
  file: string | null;
  line: number | null;
  framework: boolean;
}

export interface Awaited {
  type: string;
  address: string | null;
  name: string | null;
  owner_thread: number | null;
  certain: boolean;
}

export interface StackGroup {
  count: number;
  thread_ids: number[];
  state: string;
  description: string;
  stuck: boolean;
  /** Innermost first. */
  frames: Frame[];
  waits_for?: Awaited;
  exception?: string;
}

export interface Thread {
  id: number;
  name: string | null;
  state: string;
  waits_for?: Awaited;
}

export interface Pool {
  threads: number;
  min_threads: number;
  idle: number | null;
  blocked: number | null;
  queued: number;
  queue: { name: string; count: number }[];
}

export interface ThreadsAnswer extends Answer {
  findings: { kind: string; title: string; advice: string; thread_ids: number[] }[];
  groups: StackGroup[];
  groups_omitted?: number;
  threads?: Thread[];
  thread_pool?: Pool | null;
  stacks_only?: boolean;
}
