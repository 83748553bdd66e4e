import "./shell.css";
import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { Failure, isReport } from "../api/client";
import type { SourcesAnswer } from "../api/sources";
import { useAnswer } from "../api/use-answer";
import { useRoute } from "../route";
import { Failed, Loading, SaidContext, Warnings } from "../ui/states";
import { Header } from "./header";
import { useShortcuts } from "./keys";
import { LiveBar } from "./live";
import { PAGES, type Page } from "./pages";
import { SelectionContext, select } from "./selection";

const LOOK_INTERVAL_MS = 1000;

/** While a file grows, they are asked for again and again. If that fails, the last answer stays beside the failure. */
function useSources(): { answer?: SourcesAnswer; failure?: Failure; progress?: string } {
  const [looks, setLooks] = useState(0);
  const [last, setLast] = useState<SourcesAnswer>();
  const asked = useAnswer<SourcesAnswer>("sources", {}, looks);
  const { answer } = asked;
  useEffect(() => {
    if (answer) setLast(answer);
    if (isReport || !answer?.sources.some((source) => source.is_growing)) return;
    const timer = setTimeout(() => setLooks((count) => count + 1), LOOK_INTERVAL_MS);
    return () => clearTimeout(timer);
  }, [answer]);
  return { ...asked, answer: answer ?? last };
}

function Guarded({ page }: { page: Page }): VNode {
  const [error] = useErrorBoundary((caught) => console.error(caught)) as [unknown, unknown];
  const hint = "This is a bug in heapwhy. The other pages and the command line still work.";
  return error instanceof Error ? <Failed failure={new Failure(error.message, hint)} /> : <page.Component />;
}

export function App(): VNode {
  const route = useRoute();
  const { answer, failure, progress } = useSources();
  const page = PAGES.find(({ name }) => name === route.page) ?? PAGES[0];
  const selection = answer && select(answer.sources, route.parameters);
  const subject = selection?.file.process || selection?.file.name;
  useShortcuts();
  useEffect(() => {
    document.title = [page.title, subject, "heapwhy"].filter(Boolean).join(" · ");
    scrollTo(0, 0);
  }, [page, subject]);

  if (!selection) return <main>{failure ? <Failed failure={failure} /> : <Loading text={progress} />}</main>;
  // Under --max-size the numbers pass to later snapshots, and every answer about one is then of another.
  const numbering = selection.sources.map(({ snapshots }) => snapshots[0]?.taken_at).join();
  return (
    <SelectionContext.Provider value={selection}>
      <Header page={page} />
      <main>
        {failure && <Failed failure={failure} />}
        <LiveBar />
        <Warnings of={answer} />
        <SaidContext.Provider value={answer.warnings}>
          <Guarded key={`${page.name} ${selection.file.id} ${numbering}`} page={page} />
        </SaidContext.Provider>
      </main>
    </SelectionContext.Provider>
  );
}
