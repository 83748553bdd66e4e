// The lines that a tree shows, given which rows are open and which children have arrived.
import type { Failure } from "../api/client";

export interface Batch<Row> {
  rows: Row[];
  /** How many more there are after these. */
  omitted: number;
}

/** Rows at hand, or a function that fetches those after the first `skip`. */
export type Children<Row> = Row[] | ((skip: number, signal: AbortSignal) => Promise<Batch<Row>>);

export interface Tree<Row> {
  rows: Children<Row>;
  /** Tells a row from its siblings. */
  keyOf: (row: Row) => string;
  /** Undefined or empty for a leaf. */
  childrenOf: (row: Row) => Children<Row> | undefined;
  /** The top rows have depth 0. */
  isOpenAtFirst?: (row: Row, depth: number) => boolean;
}

/** What is known of one row's children. */
export interface Branch<Row> {
  /** How many the user has asked to see. */
  wanted?: number;
  fetched?: Batch<Row>;
  failure?: Failure;
}

export interface Line<Row> {
  /** Short, and the same after a reload. */
  id: string;
  parent: string;
  depth: number;
  /** Without it, the line stands for children that are not shown. */
  row?: Row;
  /** Undefined for a leaf. */
  isOpen?: boolean;
  hidden?: number;
  shown?: number;
  failure?: Failure;
  /** Set while they are yet to arrive. */
  fetch?: (signal: AbortSignal) => Promise<Batch<Row>>;
}

export const SIBLINGS_AT_ONCE = 50;
const TOP = "";
const NOTHING = { rows: [], omitted: 0 };

function idOf(parent: string, key: string): string {
  let hash = 0;
  for (const character of `${parent}/${key}`) hash = (hash * 4099 + (character.codePointAt(0) ?? 0)) % 1099511627689;
  return hash.toString(36);
}

/** `toggled` has the ids of the rows that are not as they were at first. */
export function linesOf<Row>(tree: Tree<Row>, toggled: Set<string>, branches: Map<string, Branch<Row>>): Line<Row>[] {
  const lines: Line<Row>[] = [];
  const addBranch = (parent: string, depth: number, children: Children<Row>): void => {
    const { wanted = SIBLINGS_AT_ONCE, fetched, failure } = branches.get(parent) ?? {};
    const { rows, omitted } = Array.isArray(children) ? { rows: children, omitted: 0 } : (fetched ?? NOTHING);
    const shown = rows.slice(0, wanted);
    for (const row of shown) {
      const id = idOf(parent, tree.keyOf(row));
      const below = tree.childrenOf(row);
      const isLeaf = below === undefined || (Array.isArray(below) && !below.length);
      const isOpen = isLeaf ? undefined : toggled.has(id) !== (tree.isOpenAtFirst?.(row, depth) ?? false);
      lines.push({ id, parent, depth, row, isOpen });
      if (isOpen && below) addBranch(id, depth + 1, below);
    }
    const rest = { id: `${parent}+`, parent, depth, shown: shown.length, hidden: rows.length + omitted - shown.length };
    const isDue = !fetched || (omitted > 0 && rows.length < wanted && branches.get(parent)?.wanted !== undefined);
    if (failure) lines.push({ ...rest, failure });
    else if (isDue && !Array.isArray(children))
      lines.push({ ...rest, fetch: (signal) => children(rows.length, signal) });
    else if (rest.hidden || !shown.length) lines.push(rest);
  };
  addBranch(TOP, 0, tree.rows);
  return lines;
}
