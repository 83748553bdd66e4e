import type { VNode } from "preact";
import { shortTypeName } from "../../ui/name";
import { fileName } from "../../ui/source-view";
import type { Code, Frame } from "./answers";
import { linkToFunction } from "./question";

export const CODE_TITLES: Record<Code, string> = {
  own: "Your code",
  "own-native": "Your native code",
  framework: ".NET libraries",
  native: "Runtime and system",
  none: "Other",
};

const MEANINGS: Partial<Record<string, string>> = {
  "<unresolved>": "An address without a name, as in a library without symbols",
  "<untracked>": "Memory whose allocation was not seen, as it came before the recording or past the hooks",
  "[heap]": "What the C library took with sbrk, to hand out with malloc",
  "<truncated>": "The outer callers of a very deep stack, which were not kept",
  "<framework only>": "Stacks without a frame of your code",
};

/** "Shop.Orders." and "Cart<Order>.Pay". The second dot of "..ctor" belongs to the method. */
function splitName({ function: name, code }: Frame): [namespace: string, rest: string] {
  if (code !== "own" && code !== "framework") return ["", name];
  let [dots, depth] = [0, 0];
  for (let at = name.length - 1; at > 0; at--) {
    depth += Number(name[at] === ">") - Number(name[at] === "<");
    if (!depth && name[at] === "." && name[at - 1] !== "." && ++dots === 2)
      return [name.slice(0, at + 1), name.slice(at + 1)];
  }
  return ["", name];
}

/** For where there is little room. */
export function shortName(frame: Frame): string {
  const rest = splitName(frame)[1].replace(/(?<=\w)<.*>/, shortTypeName);
  return frame.function === "<unresolved>" && frame.assembly ? `${rest} in ${frame.assembly}` : rest;
}

export function placeOf({ file, line, assembly }: Frame): string {
  return file === null ? assembly : `${fileName(file)}:${line ?? 0}`;
}

export function CodeDot({ code }: { code: Code }): VNode {
  return <span class="code-dot" data-code={code} title={CODE_TITLES[code]} />;
}

/** A link to the function's callers, callees and source. */
export function FrameName({ frame }: { frame: Frame }): VNode {
  const [namespace, rest] = splitName(frame);
  const meaning = Object.hasOwn(MEANINGS, frame.function) ? MEANINGS[frame.function] : undefined;
  return (
    <span class="frame-name">
      <CodeDot code={frame.code} />
      <a class="name" href={linkToFunction(frame)} title={meaning ?? frame.function}>
        <span class="namespace">{namespace}</span>
        {rest}
      </a>{" "}
      <span class="frame-place name">{placeOf(frame)}</span>
    </span>
  );
}
