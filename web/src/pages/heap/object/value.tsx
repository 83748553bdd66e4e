import type { VNode } from "preact";

export function Value({ type, value }: { type: string | null; value?: string | null }): VNode | null {
  if (typeof value !== "string") return null;
  const text = type === "System.String" ? JSON.stringify(value) : value;
  return (
    <code class="name" title={text}>
      {text}
    </code>
  );
}
