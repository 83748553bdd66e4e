import "./paths.css";
import type { VNode } from "preact";
import { useAnswer } from "../../../api/use-answer";
import { formatBytes, formatShare, plural } from "../../../format";
import { linkWith, replace, useRoute } from "../../../route";
import { Toggle, Toolbar } from "../../../ui/controls";
import { shortTypeName } from "../../../ui/name";
import { Answered, Empty } from "../../../ui/states";
import { type Column, Table } from "../../../ui/table";
import { asChange, bytesColumn, countColumn } from "../columns";
import { NoObjects } from "../groups";
import { RootName } from "../links";
import { type ObjectSet, homeOf, isGrowth, requestOf } from "../set";
import { type Path, type PathsAnswer, stopsOf } from "./answer";
import { mergePaths } from "./merge";
import { PathGraph } from "./path-graph";

const PATHS_AT_ONCE = 20;
const DRAWN_AT_FIRST = 5;
const LEAST_SHARE_DRAWN = 0.01;
const STOPS_IN_A_ROW = 3;

function drawnOf({ paths, bytes }: PathsAnswer, parameter: string | undefined): Path[] {
  const chosen = parameter?.split(".");
  if (chosen) return paths.filter((_, index) => chosen.includes(String(index)));
  return paths.slice(0, DRAWN_AT_FIRST).filter((path, index) => !index || path.bytes >= LEAST_SHARE_DRAWN * bytes);
}

function endOf(path: Path): string {
  const stops = stopsOf(path).slice(1);
  const shown = stops.slice(-STOPS_IN_A_ROW).map(({ name, field }) => {
    return shortTypeName(name) + (field.startsWith("[]") ? `[*]${field.slice(2)}` : field && `.${field}`);
  });
  return [...(stops.length > STOPS_IN_A_ROW ? ["…"] : []), ...shown].join(" → ");
}

function PathList({ set, answer, drawn }: { set: ObjectSet; answer: PathsAnswer; drawn: Path[] }): VNode {
  const { paths, paths_omitted: omitted } = answer;
  const toggle = (path: Path): void => {
    const indices = paths.flatMap((each, index) => (drawn.includes(each) !== (each === path) ? [index] : []));
    replace(linkWith({ drawn: indices.join(".") || "none" }));
  };
  const sizes: Column<Path>[] = [countColumn("Count", (path) => path.count), bytesColumn("Size", (path) => path.bytes)];
  const columns: Column<Path>[] = [
    {
      heading: "Ends with",
      cell: (path) => (
        <label title={endOf(path)}>
          <input type="checkbox" checked={drawn.includes(path)} onChange={() => toggle(path)} />
          <span class="name">{endOf(path)}</span>
        </label>
      ),
    },
    { heading: "Root", cell: (path) => <RootName name={path.root} /> },
    ...(isGrowth(set) ? sizes.map(asChange) : sizes),
    { heading: "Share", number: (path) => path.bytes, cell: (path) => formatShare(path.bytes, answer.bytes) },
  ];
  return (
    <div class="path-list">
      <Table label="Paths" columns={columns} rows={paths} />
      {omitted && (
        <p class="pager">
          {plural(omitted, "smaller path")} not listed <a href={linkWith({ paths: 5 * paths.length })}>List more</a>
        </p>
      )}
    </div>
  );
}

function Found({ set, answer }: { set: ObjectSet; answer: PathsAnswer }): VNode {
  const { parameters } = useRoute();
  const drawn = drawnOf(answer, parameters.drawn);
  const bytes = drawn.reduce((sum, path) => sum + path.bytes, 0);
  return (
    <>
      <Toolbar>
        <p class="explanation">
          Drawn: {drawn.length} of {plural(answer.paths.length + (answer.paths_omitted ?? 0), "path")}, with{" "}
          {formatShare(bytes, answer.bytes)} of {isGrowth(set) && "a growth of "}
          {formatBytes(answer.bytes)}. Each object counts once, on the path that explains it best.
        </p>
        <Toggle label="Show every step" parameter="steps" />
      </Toolbar>
      {drawn.length ? (
        <PathGraph
          source={homeOf(set)}
          graph={mergePaths(drawn, parameters.steps !== undefined)}
          whole={answer.bytes}
        />
      ) : (
        <Empty title="No path is drawn.">Tick one below.</Empty>
      )}
      <PathList set={set} answer={answer} drawn={drawn} />
    </>
  );
}

export function Paths({ set }: { set: ObjectSet }): VNode {
  const top = useRoute().parameters.paths ?? PATHS_AT_ONCE;
  const asked = useAnswer<PathsAnswer>("paths", { ...requestOf(set), type: "*", top });
  const nothing = isGrowth(set) ? (
    <Empty title="No path holds more than it did.">
      Choose snapshots that are further apart, or remove a filter above.
    </Empty>
  ) : (
    <NoObjects />
  );
  return (
    <Answered to={asked}>{(answer) => (answer.paths.length ? <Found set={set} answer={answer} /> : nothing)}</Answered>
  );
}
