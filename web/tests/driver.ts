// Runs one walk through the page in Chromium, for tests/e2e/browser.py: node FILE.walks.js BROWSER URL WALK FACTS
import { chromium, type Page } from "playwright/test";

/** `facts` is what the test knows of the target, such as a line number. */
export type Walk = (page: Page, facts: Record<string, never>) => Promise<void>;

// A refused question is a state of the page, which Chromium logs all the same.
const REFUSAL = /^Failed to load resource: the server responded with a status of (400|422)/;

/** A report is one file, and may ask for no other. */
function isOwn(request: URL, page: URL): boolean {
  if (request.protocol === "data:") return true;
  return request.origin === page.origin && (page.protocol !== "file:" || request.pathname === page.pathname);
}

export async function drive(walks: Record<string, Walk>): Promise<void> {
  const [executablePath, url, name, facts] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  page.setDefaultTimeout(30_000);
  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(String(error.stack)));
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (message.type() === "error" && !REFUSAL.test(message.text())) complaints.push(message.text());
  });
  page.on("request", (request) => {
    if (!isOwn(new URL(request.url()), new URL(url))) complaints.push(`a request for ${request.url()}`);
  });
  try {
    await page.goto(url);
    await walks[name](page, JSON.parse(facts));
  } catch (error) {
    complaints.push(String(error instanceof Error ? error.stack : error), await page.locator("body").innerText());
  }
  await browser.close();
  if (complaints.length) console.error(complaints.join("\n\n"));
  process.exitCode = complaints.length ? 1 : 0;
}
