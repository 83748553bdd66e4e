import "./sql.css";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useAnswer } from "../../api/use-answer";
import { go, linkWith, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { Card } from "../../ui/card";
import { Toggle, Toolbar } from "../../ui/controls";
import { Answered, Empty } from "../../ui/states";
import { EXAMPLES, TABLES } from "./examples";
import { Result, type SqlAnswer } from "./result";

const MOST_ROWS = 1000;

const linkToQuery = (query: string | undefined): string => linkWith({ query, sort: undefined, page: undefined });

function QueryLinks({ label, links }: { label: string; links: [text: string, query: string][] }): VNode {
  return (
    <nav class="sql-links" aria-label={label}>
      <span class="muted">{label}</span>
      {links.map(([text, query]) => (
        <a key={text} href={linkToQuery(query)}>
          {text}
        </a>
      ))}
    </nav>
  );
}

/** A query is run as it is written, so a time range cannot narrow it. */
function RangeNote(): VNode | null {
  const { file, range, snapshot } = useSelection();
  if (!range) return null;
  const isOutside = !snapshot && file.snapshots.length > 0;
  return (
    <p class="muted">
      {isOutside && "No snapshot was taken in this time range, so the objects are those of the last one. "}
      The tables cover the whole recording. For this time range, add{" "}
      <code>
        WHERE seconds BETWEEN {range.from} AND {range.to}
      </code>{" "}
      to a query of <code>timeline</code> or <code>gcs</code>.
    </p>
  );
}

export function SqlPage(): VNode {
  const { file, snapshot } = useSelection();
  const { query, "show-values": showValues } = useRoute().parameters;
  const [draft, setDraft] = useState(query ?? "");
  useEffect(() => {
    if (query) setDraft(query);
  }, [query]);
  const question = { source: snapshot?.id ?? file.id, query, top: MOST_ROWS, "show-values": showValues !== undefined };
  const asked = useAnswer<SqlAnswer>("sql", query ? question : null);
  const run = (): void => go(linkToQuery(draft.trim()));
  return (
    <>
      <Card title="Query" aside={<span class="muted">One SELECT, in SQLite's dialect</span>}>
        <textarea
          class="sql-query"
          aria-label="Query"
          rows={6}
          spellcheck={false}
          placeholder="SELECT type, count(*) FROM objects WHERE live GROUP BY 1 ORDER BY 2 DESC"
          value={draft}
          onInput={(event) => setDraft(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
          }}
        />
        <Toolbar>
          <button class="primary" disabled={!draft.trim()} onClick={run} title="Ctrl+Enter">
            Run
          </button>
          {query && asked.progress && <button onClick={() => go(linkToQuery(undefined))}>Stop</button>}
          <Toggle label="Show strings and field values" parameter="show-values" />
        </Toolbar>
        <RangeNote />
        <QueryLinks label="Examples" links={EXAMPLES} />
        <QueryLinks label="Tables" links={TABLES.map((table) => [table, `SELECT * FROM ${table} LIMIT 50`])} />
      </Card>
      {query ? (
        <Answered to={asked}>{(answer) => <Result answer={answer} />}</Answered>
      ) : (
        <Empty title="Ask what no other page shows.">Write a query and press Ctrl+Enter, or open an example.</Empty>
      )}
    </>
  );
}
