import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatShare } from "../../format";
import { go, linkWith, useRoute } from "../../route";
import { matches } from "../../ui/controls";
import { formatError } from "./costs";
import { boxesIn, drawFlame } from "./flame-drawing";
import { FrameName } from "./frame-name";
import type { Question } from "./question";
import type { CallNode } from "./tree";

const KEY_HELP = "Arrows move, Enter zooms in, Escape zooms out.";

function describeCost({ total, self, error }: CallNode, { cost, total: whole }: Question): string {
  const own = self && self < total ? `, ${cost.format(self)} in itself` : "";
  return `${[cost.format(total), formatError(error)].join(" ").trim()}, ${formatShare(total, whole)} of all${own}`;
}

function zoomTo(node: CallNode | undefined): void {
  go(linkWith({ zoom: node?.id }));
}

function neighbour(key: string, node: CallNode, zoomed: CallNode): CallNode | undefined {
  const siblings = node === zoomed ? [node] : (node.parent?.children ?? []);
  const place = siblings.indexOf(node);
  const moves: Partial<Record<string, CallNode>> = {
    ArrowUp: node === zoomed ? node : node.parent,
    ArrowDown: node.children[0] ?? node,
    ArrowLeft: siblings[place - 1] ?? node,
    ArrowRight: siblings[place + 1] ?? node,
  };
  return moves[key];
}

/** Scrolls the graph alone, and never the page. */
function bringIntoView(frame: HTMLElement, node: CallNode | undefined): void {
  const box = boxesIn(frame)
    .filter(({ data }) => data.node === node)
    .node()
    ?.getBoundingClientRect();
  if (!box) return;
  const { top, bottom } = frame.getBoundingClientRect();
  const margin = 3 * box.height;
  frame.scrollTop += Math.max(box.bottom + margin - bottom, 0) + Math.min(box.top - margin - top, 0);
}

/** `hottest` is scrolled into view, since a deep stack's callers can fill the window. */
export function FlameGraph(props: { question: Question; zoomed: CallNode; hottest?: CallNode }): VNode {
  const { question, zoomed, hottest } = props;
  const { search } = useRoute().parameters;
  const frame = useRef<HTMLDivElement>(null);
  const newest = useRef(question);
  newest.current = question;
  const drawn = useRef<string | undefined>(undefined);
  const [width, setWidth] = useState(0);
  const [pointed, setPointed] = useState<CallNode>();

  useEffect(() => {
    const observer = new ResizeObserver(() => setWidth(frame.current?.clientWidth ?? 0));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (!frame.current || !width) return;
    const { scrollTop } = frame.current;
    setPointed(undefined);
    drawFlame(frame.current, zoomed, width, {
      describe: (node) => `${node.frame?.function ?? "All"}\n${describeCost(node, newest.current)}`,
      onPoint: setPointed,
      onChoose: zoomTo,
    });
    // A recording that grows is drawn again and again.
    frame.current.scrollTop = drawn.current === zoomed.id ? scrollTop : 0;
    if (drawn.current !== zoomed.id) bringIntoView(frame.current, hottest);
    drawn.current = zoomed.id;
  }, [zoomed, hottest, width]);
  useLayoutEffect(() => {
    if (!frame.current) return;
    const isMatch = (node: CallNode): boolean => !!node.frame && matches(node.frame.function, search);
    boxesIn(frame.current).attr("data-match", ({ data }) => (search?.trim() ? isMatch(data.node) : null));
  }, [zoomed, hottest, width, search]);
  useLayoutEffect(() => {
    if (frame.current) boxesIn(frame.current).classed("pointed", ({ data }) => data.node === pointed);
  }, [pointed]);

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.altKey || event.ctrlKey || event.metaKey || !frame.current) return;
    const next = neighbour(event.key, pointed ?? zoomed, zoomed);
    if (next) {
      setPointed(next);
      bringIntoView(frame.current, next);
    } else if (event.key === "Enter") zoomTo(pointed ?? zoomed);
    else if (event.key === "Escape") zoomTo(zoomed.parent);
    else return;
    event.preventDefault();
  };
  const shown = pointed ?? zoomed;
  return (
    <div>
      <div
        ref={frame}
        class="flame"
        tabIndex={0}
        role="application"
        aria-label={`Flame graph. ${KEY_HELP}`}
        onKeyDown={onKeyDown}
      />
      <p class="flame-details" aria-live="polite">
        {shown.frame ? <FrameName frame={shown.frame} /> : <span class="muted">Click a frame to zoom. {KEY_HELP}</span>}
        <b>{describeCost(shown, question)}</b>
      </p>
    </div>
  );
}
