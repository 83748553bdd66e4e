// The few steps of a finding's path and stack that matter most. The other pages have them whole.
import type { ComponentChildren, VNode } from "preact";
import { plural } from "../../format";
import { shortTypeName } from "../../ui/name";
import { fileName } from "../../ui/source-view";
import type { Finding, Frame, Path } from "./answers";

const LAST_STEPS = 3;
const FRAMES_AROUND = { inner: 1, outer: 1, withoutOwn: 3 };

function Trail({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <div>
      <h3>{title}</h3>
      <ol class="trail" aria-label={title}>
        {children}
      </ol>
    </div>
  );
}

function Step(props: { text: string; help: string; place?: string; isOwn?: boolean }): VNode {
  return (
    <li class={props.isOwn ? "own" : undefined} title={props.help}>
      <span class="name">{props.text}</span> {props.place && <span class="place">{props.place}</span>}
    </li>
  );
}

function Gap({ count, noun }: { count: number; noun: string }): VNode | null {
  return count > 0 ? <li class="gap">{plural(count, noun)}</li> : null;
}

export function HolderTrail({ path, holder }: { path: Path; holder?: string }): VNode {
  const steps = path.steps.filter(({ folded }) => !folded);
  const names = steps.map(({ type, field }) => `${type}.${field ?? ""}`);
  const isRootHolder = holder === undefined || !names.includes(holder);
  const start = Math.max(Math.min(steps.length - LAST_STEPS, isRootHolder ? Infinity : names.indexOf(holder)), 0);
  const shown = steps.slice(start, start + LAST_STEPS);
  return (
    <Trail title="Held by">
      <Step text={path.root} help={path.root} isOwn={holder !== undefined && path.root.endsWith(holder)} />
      <Gap count={start} noun="step" />
      {shown.map(({ type, field }, place) => {
        const isHolder = names[start + place] === holder;
        // A field of a collection is the framework's own business.
        const text = shortTypeName(type) + (isHolder ? `.${field ?? ""}` : "");
        return <Step key={place} text={text} help={field ? `${type}, by ${field}` : type} isOwn={isHolder} />;
      })}
      <Gap count={steps.length - start - shown.length} noun="step" />
    </Trail>
  );
}

export function StackTrail({ finding, stack }: { finding: Finding; stack: Frame[] }): VNode {
  const { own_frame, stack_basis } = finding;
  const own = stack.findIndex((frame) => frame.function === own_frame?.function && frame.line === own_frame.line);
  const start = Math.max(own - FRAMES_AROUND.inner, 0);
  const shown = stack.slice(start, own < 0 ? FRAMES_AROUND.withoutOwn : own + FRAMES_AROUND.outer + 1);
  const titles = { growth: "Allocated at", type: "Such objects are allocated at" };
  return (
    <Trail title={stack_basis ? titles[stack_basis] : "Stack"}>
      <Gap count={start} noun="inner frame" />
      {shown.map(({ function: name, file, line }, place) => (
        <Step
          key={place}
          text={name}
          help={file ? `${name}, ${file}` : name}
          place={file ? `${fileName(file)}:${line ?? ""}` : undefined}
          isOwn={start + place === own}
        />
      ))}
    </Trail>
  );
}
