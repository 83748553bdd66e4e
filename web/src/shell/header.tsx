import type { VNode } from "preact";
import type { SnapshotFacts } from "../api/sources";
import { formatBytes, formatSeconds } from "../format";
import { go, linkTo, linkWith } from "../route";
import { Select } from "../ui/controls";
import { PAGES, type Page } from "./pages";
import { useSelection } from "./selection";
import { chooseTheme, useTheme } from "./theme";

/** An address or a place in a list means something else in another snapshot. */
const OF_ONE_SNAPSHOT = { address: undefined, page: undefined, drawn: undefined, "open-referrers": undefined };

export function describeSnapshot({ number, seconds, bytes }: SnapshotFacts): string {
  const time = typeof seconds === "number" ? ` at ${formatSeconds(seconds)}` : "";
  return `Snapshot ${number}${time}${bytes === undefined ? "" : `, ${formatBytes(bytes)}`}`;
}

function Subject(): VNode {
  const { sources, file } = useSelection();
  const facts = [file.pid ? `pid ${file.pid}` : "", file.runtime ? `.NET ${file.runtime}` : ""];
  return (
    <div class="subject">
      {sources.length > 1 && (
        <Select
          label="File"
          value={file.id}
          options={sources.map(({ id, name }) => [id, name])}
          onChange={(id) =>
            go(linkWith({ ...OF_ONE_SNAPSHOT, file: id, snapshot: undefined, from: undefined, to: undefined }))
          }
        />
      )}
      <strong>{file.process || (sources.length > 1 ? "" : file.name)}</strong>
      <span class="muted">{facts.filter(Boolean).join(" · ")}</span>
    </div>
  );
}

function Moment({ page }: { page: Page }): VNode {
  const { range, snapshots, snapshot } = useSelection();
  return (
    <div class="moment">
      {range && (
        <a class="chip" href={linkWith({ from: undefined, to: undefined })} title="Show the whole recording">
          {formatSeconds(range.from)} to {formatSeconds(range.to)} <span aria-hidden="true">×</span>
        </a>
      )}
      {page.showsSnapshot && snapshot && (snapshots.length > 1 || range) && (
        <Select
          label="Snapshot"
          value={snapshot.id}
          options={snapshots.map((facts) => [facts.id, describeSnapshot(facts)])}
          onChange={(id) => go(linkWith({ ...OF_ONE_SNAPSHOT, snapshot: id }))}
        />
      )}
    </div>
  );
}

function ThemeButton(): VNode {
  const other = useTheme() === "dark" ? "light" : "dark";
  const label = `Switch to the ${other} theme`;
  return (
    <button class="plain" aria-label={label} title={label} onClick={() => chooseTheme(other)}>
      <svg width="16" height="16" viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}

export function Header({ page }: { page: Page }): VNode {
  return (
    <header class="top">
      <div class="top-row">
        <a class="brand" href={linkTo(PAGES[0].name)}>
          <svg width="16" height="16" viewBox="0 0 16 16" aria-hidden="true">
            <path d="M1 10h4v5H1zM6 6h4v9H6zM11 1h4v14h-4z" />
          </svg>
          heapwhy
        </a>
        <Subject />
        <ThemeButton />
      </div>
      <div class="top-row">
        <nav aria-label="Pages">
          {PAGES.map(({ name, title }, index) => (
            <a
              key={name}
              href={linkTo(name)}
              aria-current={name === page.name ? "page" : undefined}
              title={`Key ${index + 1}`}
            >
              {title}
            </a>
          ))}
        </nav>
        <Moment page={page} />
      </div>
    </header>
  );
}
