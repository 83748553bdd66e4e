import type { VNode } from "preact";
import { formatBytes, formatShare, plural } from "../../../format";
import { linkTo, linkWith } from "../../../route";
import { useSelection } from "../../../shell/selection";
import { TypeName, shortTypeName } from "../../../ui/name";
import { selecting, shortMemberName } from "../links";
import { useWidth } from "../use-width";
import { type Place, type PlacedEdge, layOut } from "./layout";
import type { Graph, GraphNode } from "./merge";

const CHARACTER_WIDTH = 7;
const ARROW = 7;

function boxOf({ x, y, width, height }: Place): Place {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

/** Smooth, and straight down where it meets a node. It stops where its arrow starts. */
function curveOf({ places }: PlacedEdge): string {
  let [x, y] = [0, 0];
  return places
    .map((place, index) => {
      const [fromX, fromY] = [x, y];
      const isLast = index === places.length - 1;
      [x, y] = [place.x, place.y + (isLast ? -place.height / 2 - ARROW : index ? 0 : place.height / 2)];
      const middle = (fromY + y) / 2;
      return index ? `C${fromX} ${middle} ${x} ${middle} ${x} ${y}` : `M${x} ${y}`;
    })
    .join("");
}

function Name({ node, width }: { node: GraphNode; width: number }): VNode {
  const fits = (node.call ?? node.name).length * CHARACTER_WIDTH < width - 2 * CHARACTER_WIDTH;
  const lastTwo = (name: string): string => (fits ? name : shortMemberName(name));
  if (node.call) return <span class="name">call of {lastTwo(node.call)}</span>;
  if (node.kind === "root") return <span class="name">{lastTwo(node.name)}</span>;
  return fits ? <TypeName name={node.name} /> : <span class="name">{shortTypeName(node.name)}</span>;
}

/** Shares are of `whole` bytes. */
export function PathGraph({ source, graph, whole }: { source: string; graph: Graph; whole: number }): VNode {
  const [frame, available] = useWidth();
  const selection = useSelection();
  const { width, height, nodes, edges } = layOut(graph, available);
  const linkOf = ({ kind, name }: GraphNode): string =>
    kind === "run"
      ? linkWith({ steps: true })
      : linkTo("heap", { ...selecting(selection, source), [kind === "root" ? "root" : "type"]: name });
  return (
    <div ref={frame} class="path-graph">
      <svg width={width} height={height} role="group" aria-label="Graph of paths">
        {edges.map((edge, index) => {
          const bytes = edge.fields.reduce((sum, [, share]) => sum + share, 0);
          const { x, y, height } = edge.places.at(-1) ?? edge.label;
          const forks = edge.from.isEnd || edge.from.edges.size > 1 || edge.fields.length > 1;
          return (
            <g key={index} class="edge">
              <path d={curveOf(edge)} stroke-width={1 + 3 * Math.min(bytes / (whole || 1), 1)} />
              <polygon
                points={`${x},${y - height / 2} ${x - 5},${y - height / 2 - ARROW} ${x + 5},${y - height / 2 - ARROW}`}
              />
              <foreignObject {...boxOf(edge.label)}>
                <div class="edge-label">
                  {edge.fields.map(
                    ([field, share]) =>
                      (field || forks) && (
                        <span key={field} title={field}>
                          <code class="name">{field.replace(/^\[\]/, "[*]")}</code> {forks && formatShare(share, whole)}
                        </span>
                      ),
                  )}
                </div>
              </foreignObject>
            </g>
          );
        })}
        {[...nodes].reverse().map(([node, place], index) => (
          <foreignObject key={index} {...boxOf(place)}>
            <a
              class={`path-node is-${node.kind}${node.isEnd ? " is-end" : ""}`}
              href={linkOf(node)}
              title={`${node.name}\nLeads to ${plural(node.count, "object")}`}
            >
              <Name node={node} width={place.width} />{" "}
              <small>
                {formatShare(node.bytes, whole)} · {formatBytes(node.bytes)}
                {node.isChained && " · through a list or tree"}
              </small>
            </a>
          </foreignObject>
        ))}
      </svg>
    </div>
  );
}
