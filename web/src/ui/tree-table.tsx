import "./table.css";
import "./tree-table.css";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { asFailure } from "../api/client";
import { asSentence, formatCount } from "../format";
import { linkWith, replace, useRoute } from "../route";
import { Prose } from "./states";
import type { Column } from "./table";
import { type Branch, type Line, SIBLINGS_AT_ONCE, type Tree, linesOf } from "./tree-lines";

interface TreeTableProps<Row> extends Tree<Row> {
  label: string;
  /** The first one is indented. The rows stay in their order. */
  columns: Column<Row>[];
  /** The URL's parameter that says which rows the user has opened or closed. */
  parameter?: string;
}

type Update<Row> = (parent: string, change: (old: Branch<Row>) => Branch<Row>) => void;

/** Stands for children that are on their way, and gives them up when their parent closes. */
function Fetching<Row>({ line, update }: { line: Line<Row>; update: Update<Row> }): VNode {
  const { current: first } = useRef({ line, update });
  useEffect(() => {
    const controller = new AbortController();
    const settle = (change: (old: Branch<Row>) => Branch<Row>): void => {
      if (!controller.signal.aborted) first.update(first.line.parent, change);
    };
    first.line.fetch?.(controller.signal).then(
      ({ rows, omitted }) =>
        settle((old) => ({ ...old, fetched: { rows: [...(old.fetched?.rows ?? []), ...rows], omitted } })),
      (error: unknown) => settle((old) => ({ ...old, failure: asFailure(error) })),
    );
    return () => controller.abort();
  }, [first]);
  return <span role="status">Working…</span>;
}

function Rest<Row>({ line, update }: { line: Line<Row>; update: Update<Row> }): VNode {
  const { failure, hidden = 0, shown = 0 } = line;
  if (failure) return <Prose text={`${asSentence(failure.message)} ${failure.hint ?? ""}`} />;
  if (line.fetch) return <Fetching key={shown} line={line} update={update} />;
  if (!hidden) return <>Nothing</>;
  return (
    <button onClick={() => update(line.parent, (old) => ({ ...old, wanted: shown + SIBLINGS_AT_ONCE }))}>
      Show {hidden > SIBLINGS_AT_ONCE ? `${SIBLINGS_AT_ONCE} of ` : ""}
      {formatCount(hidden)} more
    </button>
  );
}

/**
 * Up and down move, right and left open and close, and Enter follows the row's first link.
 * It keeps the children that it has fetched, so give it a `key` that changes with the tree.
 */
export function TreeTable<Row>({ label, columns, parameter = "open", ...tree }: TreeTableProps<Row>): VNode {
  const toggled = new Set(useRoute().parameters[parameter]?.split("."));
  const [branches, setBranches] = useState(new Map<string, Branch<Row>>());
  const [focused, setFocused] = useState<string>();
  const body = useRef<HTMLTableSectionElement>(null);
  const lines = linesOf(tree, toggled, branches);
  const tabStop = lines.find(({ id }) => id === focused) ?? lines[0];
  const largest = columns.map(({ hasBar, number }) =>
    lines.reduce((most, { row }) => Math.max(most, hasBar && number && row ? Math.abs(number(row)) : 0), 0),
  );

  const update: Update<Row> = (parent, change) =>
    setBranches((old) => new Map(old).set(parent, change(old.get(parent) ?? {})));
  const toggle = ({ id, isOpen }: Line<Row>): void => {
    if (isOpen === undefined) return;
    if (!toggled.delete(id)) toggled.add(id);
    replace(linkWith({ [parameter]: [...toggled].join(".") }));
  };
  const onKey = (event: KeyboardEvent, line: Line<Row>, index: number): void => {
    const focus = (place: number): void => body.current?.rows[place]?.focus();
    const target = body.current?.rows[index]?.querySelector<HTMLElement>("a, button");
    const actions: Partial<Record<string, () => void>> = {
      ArrowDown: () => focus(index + 1),
      ArrowUp: () => focus(index - 1),
      Home: () => focus(0),
      End: () => focus(lines.length - 1),
      ArrowRight: () => (line.isOpen ? focus(index + 1) : toggle(line)),
      ArrowLeft: () => (line.isOpen ? toggle(line) : focus(lines.findIndex(({ id }) => id === line.parent))),
      ...(event.target === event.currentTarget && {
        Enter: () => (target ? target.click() : toggle(line)),
        " ": () => toggle(line),
      }),
    };
    const action = event.altKey || event.ctrlKey || event.metaKey ? undefined : actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  };

  const cell = (row: Row, column: Column<Row>, index: number): VNode => {
    const most = largest[index];
    return (
      <td
        class={index ? column.number && (most ? "number bar" : "number") : "branch"}
        style={most ? { "--share": Math.abs(column.number?.(row) ?? 0) / most } : undefined}
      >
        {index === 0 && <span class="twisty" aria-hidden="true" />}
        {column.cell(row)}
      </td>
    );
  };
  return (
    <table class="table tree-table" role="treegrid" aria-label={label}>
      <thead>
        <tr>
          {columns.map(({ heading, help, number }) => (
            <th key={heading} class={number && "number"} title={help}>
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody ref={body}>
        {lines.map((line, index) => {
          const { row } = line;
          return (
            <tr
              key={line.id}
              aria-level={line.depth + 1}
              aria-expanded={line.isOpen}
              tabIndex={line === tabStop ? 0 : -1}
              style={{ "--depth": line.depth }}
              onFocus={() => setFocused(line.id)}
              onKeyDown={(event) => onKey(event, line, index)}
              onClick={({ target }) => {
                if (target instanceof Element && !target.closest("a, button")) toggle(line);
              }}
            >
              {row === undefined ? (
                <td class="branch rest" colSpan={columns.length}>
                  <span class="twisty" />
                  <Rest line={line} update={update} />
                </td>
              ) : (
                columns.map((column, place) => cell(row, column, place))
              )}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
