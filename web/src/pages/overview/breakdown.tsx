import type { VNode } from "preact";
import { formatBytes, formatChange, formatShare } from "../../format";
import { lookOf } from "./ledger-rows";

export interface Part {
  name: string;
  bytes: number;
  change?: number;
  link?: string;
}

/** A change of less than this part of the whole is left grey. */
const NOTABLE = 0.01;

/** Parts of `whole` as one bar, which has `room` for more, and as a table. */
export function Breakdown(props: {
  label: string;
  parts: Part[];
  whole: number;
  room?: number;
  since?: string;
}): VNode {
  const { label, whole, room = 0, since } = props;
  const parts = props.parts.filter(({ bytes, change }) => bytes || change);
  const tone = (change: number): string =>
    Math.abs(change) < whole * NOTABLE ? "muted" : change > 0 ? "grew" : "shrank";
  return (
    <>
      <div class="breakdown-bar" aria-hidden="true">
        {parts.map(({ name, bytes }) => (
          <span
            key={name}
            title={`${name}: ${formatBytes(bytes)}`}
            style={{ width: `${(100 * Math.max(bytes, 0)) / Math.max(whole, room)}%`, background: lookOf(name).color }}
          />
        ))}
      </div>
      <table class="breakdown" aria-label={label}>
        <thead>
          <tr>
            <th>What</th>
            <th>Size</th>
            <th>Share</th>
            {since && <th>Since {since}</th>}
          </tr>
        </thead>
        <tbody>
          {parts.map(({ name, bytes, change = 0, link }) => (
            <tr key={name}>
              <td title={lookOf(name).help}>
                <span class="swatch" style={{ color: lookOf(name).color }} />
                {link ? <a href={link}>{name}</a> : name} <span class="muted small">{lookOf(name).help}</span>
              </td>
              <td>{formatBytes(bytes)}</td>
              <td class="muted">{formatShare(bytes, whole)}</td>
              {since && <td class={tone(change)}>{change ? formatChange(change) : ""}</td>}
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
