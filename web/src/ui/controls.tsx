import "./controls.css";
import type { ComponentChildren, VNode } from "preact";
import { type Parameters } from "../api/client";
import { go, linkWith, replace, useRoute } from "../route";

type Options<T> = readonly (readonly [value: T, text: string])[];

export function Toolbar({ children }: { children: ComponentChildren }): VNode {
  return <div class="toolbar">{children}</div>;
}

/** `label` is for screen readers, unless `showsLabel`. */
export function Select<T extends string>(props: {
  label: string;
  showsLabel?: boolean;
  value: T;
  options: Options<T>;
  onChange: (value: T) => void;
}): VNode {
  return (
    <label class="field">
      {props.showsLabel && <span class="muted">{props.label}</span>}
      <select
        aria-label={props.label}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value as T)}
      >
        {props.options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

/** Links side by side, which set the URL's `parameter` and with it those in `resets`. */
export function Segments<T extends string>(props: {
  label: string;
  parameter: string;
  value: T;
  options: Options<T>;
  resets?: Parameters;
}): VNode {
  return (
    <nav class="segments" aria-label={props.label}>
      {props.options.map(([value, text]) => (
        <a
          key={value}
          href={linkWith({ ...props.resets, [props.parameter]: value })}
          aria-current={value === props.value ? "true" : undefined}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** The URL's `parameter` is there or not. */
export function Toggle({ label, parameter }: { label: string; parameter: string }): VNode {
  const isOn = useRoute().parameters[parameter] !== undefined;
  return (
    <label class="field">
      <input type="checkbox" checked={isOn} onChange={() => go(linkWith({ [parameter]: !isOn }))} />
      {label}
    </label>
  );
}

/** Its text is the URL's parameter `search`. */
export function SearchBox({ label }: { label: string }): VNode {
  return (
    <input
      type="search"
      class="search"
      aria-label={label}
      placeholder={`${label} (/)`}
      value={useRoute().parameters.search ?? ""}
      onInput={(event) => replace(linkWith({ search: event.currentTarget.value, page: undefined }))}
    />
  );
}

/** Whether `text` has every word of `search`, in any case. */
export function matches(text: string, search: string | undefined): boolean {
  const lower = text.toLowerCase();
  return (search ?? "")
    .toLowerCase()
    .split(" ")
    .every((word) => lower.includes(word));
}
