import "./source-view.css";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Answer, isReport } from "../api/client";
import { useAnswer } from "../api/use-answer";
import { asSentence } from "../format";
import { Failed, Loading, Prose } from "./states";

const MOST_CONTEXT = 50;

interface LinesAnswer extends Answer {
  file: string;
  is_exact: boolean;
  first_line: number;
  lines: string[];
}

interface SourceViewProps {
  /** The id of the file or snapshot whose stacks name `path`. */
  source: string;
  /** A frame's `file` and `line`. */
  path: string;
  line: number;
  /** What to show beside lines, such as their cost. */
  notes?: Map<number, string>;
}

/** "Cart.cs", also of a path from Windows. */
export function fileName(path: string): string {
  return path.split(/[/\\]/).at(-1) ?? path;
}

function Lines({ source, path, line, notes }: SourceViewProps): VNode {
  const [isWide, setWide] = useState(false);
  const parameters = { source, path, line, context: isWide ? MOST_CONTEXT : undefined };
  const { answer, failure, progress } = useAnswer<LinesAnswer>("lines", isReport ? null : parameters);
  if (isReport) return <p class="muted">A report holds no source code.</p>;
  if (failure?.isLack) {
    return (
      <p class="muted">
        No source: <Prose text={`${asSentence(failure.message)} ${failure.hint ?? ""}`} />
      </p>
    );
  }
  if (failure) return <Failed failure={failure} />;
  if (!answer) return <Loading text={progress} />;
  return (
    <figure class="source" aria-label="Source">
      <figcaption>
        <strong class="name">
          {answer.file}:{line}
        </strong>
        <span class="muted name">{!answer.is_exact && `stands in for ${path}, and may differ from it`}</span>
        <button class="plain" onClick={() => setWide(!isWide)}>
          {isWide ? "Fewer lines" : "More lines"}
        </button>
      </figcaption>
      <div class="source-lines" tabIndex={0}>
        <table>
          <tbody>
            {answer.lines.map((text, place) => {
              const number = answer.first_line + place;
              return (
                <tr key={number} aria-current={number === line ? "location" : undefined}>
                  {notes && <td class="source-note">{notes.get(number)}</td>}
                  <td class="source-number">{number}</td>
                  <td class="source-text">{text}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </figure>
  );
}

/** The source around the line of any frame: of an allocation, a CPU sample, a thread or an async call. */
export function SourceView(props: SourceViewProps): VNode {
  return <Lines key={`${props.path}:${props.line}`} {...props} />;
}
