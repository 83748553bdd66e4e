import { type HierarchyRectangularNode, hierarchy, treemap } from "d3-hierarchy";
import type { VNode } from "preact";
import { isReport } from "../../../api/client";
import { formatBytes, plural } from "../../../format";
import { linkTo } from "../../../route";
import { useSelection } from "../../../shell/selection";
import { shortTypeName } from "../../../ui/name";
import { selecting } from "../links";
import { useWidth } from "../use-width";
import { type Dominator, linkToZoom } from "./answer";

const HEIGHT = 420;
const LABEL_HEIGHT = 20;
const GAP = 3;
const NARROWEST_LABEL = 40;
const COLOURS = 8;

interface Branch {
  children: Dominator[];
}
type Box = HierarchyRectangularNode<Dominator>;

const widthOf = (box: { x0: number; x1: number }): number => box.x1 - box.x0;
const heightOf = (box: { y0: number; y1: number }): number => box.y1 - box.y0;
const isRoomy = (box: Box): boolean => widthOf(box) >= NARROWEST_LABEL && heightOf(box) >= 2 * LABEL_HEIGHT;

/** Parents come before their children. A box that is too small to be labelled shows none. */
function layOut(rows: Dominator[], width: number): Box[] {
  const whole = hierarchy<Branch | Dominator>({ children: rows }).sum((row) =>
    "bytes" in row ? (row.children.length ? row.bytes : row.retained) : 0,
  );
  const laidOut = treemap<Branch | Dominator>()
    .size([width, HEIGHT])
    .round(true)
    .paddingInner(2)
    .paddingOuter(({ depth }) => (depth ? GAP : 0))
    .paddingTop(({ depth }) => (depth ? LABEL_HEIGHT : 0))(whole);
  const visible = (box: Box): Box[] => {
    if (widthOf(box) < GAP || heightOf(box) < GAP) return [];
    return [box, ...(isRoomy(box) ? (box.children ?? []).flatMap(visible) : [])];
  };
  return ((laidOut.children ?? []) as Box[]).flatMap(visible);
}

/** By name, so that a type keeps its colour through a zoom. */
function colourOf({ id, name }: Dominator): string {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 65521;
  return `var(--series-${id === null ? "rest" : (hash % COLOURS) + 1})`;
}

export function Treemap({ source, rows }: { source: string; rows: Dominator[] }): VNode {
  const [frame, width] = useWidth();
  const selection = useSelection();
  const linkOf = ({ id, has_children, children, address, name }: Dominator): string | undefined => {
    if (id === null) return undefined;
    if (isReport ? children.length : has_children) return linkToZoom(source, id);
    return linkTo("heap", { ...selecting(selection, source), ...(address ? { address } : { type: name }) });
  };
  return (
    <div ref={frame} class="treemap" role="group" aria-label="Treemap" style={{ height: `${HEIGHT}px` }}>
      {layOut(rows, width).map((box) => {
        const row = box.data;
        const isLabelled = widthOf(box) >= NARROWEST_LABEL && heightOf(box) >= LABEL_HEIGHT;
        const facts = `${formatBytes(row.retained)} retained by ${plural(row.count, "object")}`;
        return (
          <a
            key={row.id ?? `rest of ${row.parent?.id ?? 0}`}
            href={linkOf(row)}
            tabIndex={isLabelled && row.id !== null ? undefined : -1}
            title={[row.name, row.root, facts].filter(Boolean).join("\n")}
            style={{
              left: `${box.x0}px`,
              top: `${box.y0}px`,
              width: `${widthOf(box)}px`,
              height: `${heightOf(box)}px`,
              "--colour": colourOf(row),
            }}
          >
            {isLabelled && (
              <span>
                <b class="name">{shortTypeName(row.name)}</b> {formatBytes(row.retained)}
              </span>
            )}
          </a>
        );
      })}
    </div>
  );
}
