import type { Locator, Page } from "playwright/test";
import { drive } from "./driver";
import { expect, openTab, photograph, regionOf, rowsOf } from "./tools";

const chart = (page: Page, name: string): Locator => page.getByRole("figure", { name, exact: true });
const flags = (page: Page): Locator => chart(page, "Memory").getByRole("link", { name: /^Snapshot/ });
const rangeChip = (page: Page): Locator => page.getByTitle("Show the whole recording");

function legend(page: Page, chartName: string, series: string | RegExp): Locator {
  return chart(page, chartName).getByRole("listitem").filter({ hasText: series }).locator("b");
}

/** The number that the legend gives after a key has moved the chart's cursor. */
async function valueAfter(page: Page, key: string, chartName: string, series: string): Promise<number> {
  await chart(page, chartName).getByRole("application").press(key);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  return Number((await legend(page, chartName, series).innerText()).replace(",", ""));
}

/** From just before the flag of snapshot `first` to just after that of `last`. */
async function dragOver(page: Page, first: number, last: number): Promise<void> {
  const [from, to] = await Promise.all(
    [first, last].map((number) =>
      flags(page)
        .nth(number - 1)
        .boundingBox(),
    ),
  );
  if (!from || !to) throw new Error("a flag is hidden");
  await page.mouse.move(from.x - 5, from.y + 100);
  await page.mouse.down();
  await page.mouse.move(to.x + to.width + 5, to.y + 100, { steps: 4 });
  await page.mouse.up();
}

await drive({
  async scenarioA(page, { line }) {
    const verdict = regionOf(page, "Verdict");
    await expect(verdict.getByRole("heading", { level: 1 })).toContainText(
      `the XmlSerializer constructor called by Billing.Inbox.Parse (Program.cs:${line})`,
    );
    await expect(verdict).toContainText("Cache the serializer");
    await expect(verdict).toContainText("From 4 snapshots");
    await expect(verdict.getByRole("list", { name: "Allocated at" })).toContainText(
      new RegExp(`XmlSerializer\\.\\.ctor.*Billing\\.Inbox\\.Parse Program\\.cs:${line}`),
    );
    await expect(verdict.getByRole("link", { name: "Where it is allocated" })).toHaveAttribute(
      "href",
      "#/allocations?function=Billing.Inbox.Parse&kind=malloc",
    );
    await expect(flags(page)).toHaveText(["1", "2", "3", "4"]);
    await expect(chart(page, "Memory")).toBeInViewport({ ratio: 1 });
    await expect(rowsOf(page, "Ledger").filter({ hasText: "loader heaps" })).toContainText(/\+[\d.]+ [KM]iB/);
    await photograph(page, "overview");
    await page.emulateMedia({ colorScheme: "dark" });
    await photograph(page, "overview-dark");

    await dragOver(page, 2, 3);
    await expect(flags(page)).toHaveText(["2", "3"]);
    await expect(regionOf(page, "Where the memory is")).toContainText(/at snapshot 3.*Since snapshot 2/);
    await expect(verdict).toContainText(/From 2 snapshots over .*, in this time range/);
    await photograph(page, "overview-narrowed");
    await openTab(page, "SQL");
    await expect(regionOf(page, "Query")).toContainText(/WHERE seconds BETWEEN [\d.]+ AND [\d.]+/);
    await page.goBack();
    await flags(page).first().click();
    await expect(page.getByLabel("Snapshot", { exact: true })).toHaveValue("1:2");
    await expect(page).toHaveTitle(/^Heap/);
    await page.goBack();
    await page.goBack();
    await expect(flags(page)).toHaveCount(4);

    const plot = chart(page, "Memory").getByRole("application");
    for (const key of ["End", "Shift+ArrowLeft", "Shift+ArrowLeft", "Enter"]) await plot.press(key);
    await expect(rangeChip(page)).toBeVisible();
    await expect(flags(page).filter({ hasText: "1" })).toHaveCount(0);
    await expect(page.getByRole("status")).toHaveCount(0);
    await expect(plot).toBeFocused();
    await plot.press("Escape");
    await expect(rangeChip(page)).toHaveCount(0);
    await expect(flags(page)).toHaveCount(4);
  },

  async scenarioAFixed(page) {
    await expect(regionOf(page, "Verdict")).toContainText(/^No leak(No|Nothing) .* in these \d/);
    await photograph(page, "overview-fixed");
    const last = await valueAfter(page, "End", "Assemblies", "Loaded");
    expect(last).toBeGreaterThan(10);
    for (let step = 0; step < 5; step++) expect(await valueAfter(page, "ArrowLeft", "Assemblies", "Loaded")).toBe(last);
  },

  async blockedThreadsShowInTheCounters(page) {
    await expect(chart(page, "Requests")).toBeVisible();
    await photograph(page, "overview-counters");
    expect(await valueAfter(page, "End", "Thread pool", "Queued")).toBeGreaterThan(5);
    const threads = await valueAfter(page, "End", "Threads", "Threads");
    expect(threads).toBeGreaterThan((await valueAfter(page, "Home", "Threads", "Threads")) + 2);
    await page.getByLabel("Show every series").check();
    await expect(chart(page, "Microsoft.AspNetCore.Hosting/total-requests")).toBeVisible();
  },

  async twoFilesAreCompared(page) {
    const verdict = regionOf(page, "Verdict");
    await expect(verdict).toContainText(/Suspect.*Workforce.*since before/);
    await expect(rowsOf(page, "Ledger").first()).toContainText(/GC heap: live.*\+[\d.]+ MiB/);
    await photograph(page, "overview-two-files");
    await verdict.getByRole("link", { name: "Judge this file alone" }).click();
    await expect(verdict).toContainText(/Large.*From 1 snapshot/);
  },

  /** The test has the process killed once it sees the second snapshot. */
  async liveUntilTheKill(page, { file, holder }) {
    const live = regionOf(page, "Live");
    await expect(live).toContainText(`Recording to ${file}`);
    await expect(legend(page, "Memory", /^Limit/)).toHaveText("256.0 MiB");
    const time = chart(page, "Memory").getByText(/^at /);
    await expect(time).not.toHaveText(await time.innerText());
    await expect(page.getByText("without an end")).toHaveCount(0);

    await live.getByRole("button", { name: "Take a snapshot" }).click();
    await expect(live.getByRole("button")).toHaveText("Taking a snapshot…");
    await expect(flags(page)).toHaveText(["1"]);
    await expect(regionOf(page, "Verdict")).toContainText(holder);
    await expect(page.locator("img")).toHaveCount(0);
    await expect(regionOf(page, "Container")).toContainText("of 256.0 MiB");
    await photograph(page, "live");
    await live.getByRole("button", { name: "Take a snapshot" }).click();

    await expect(live).toContainText(/The process was OOM-killed.*kept in/);
    await expect(live.getByRole("button")).toHaveCount(0);
    await expect(chart(page, "Memory").getByText("OOM-killed", { exact: true })).toBeVisible();
    await expect(regionOf(page, "Verdict").getByRole("article")).toContainText(/Killed.*was OOM-killed/);
    await photograph(page, "live-killed");
    await openTab(page, "Heap");
    await expect(page.getByText("System.Byte[]").first()).toBeVisible();
  },

  async aSnapshotThatFailsSaysWhy(page) {
    await page.getByRole("button", { name: "Take a snapshot" }).click();
    await expect(page.getByRole("alert")).toContainText(/^A snapshot failed: .*--max-pause/);
    await expect(page.getByRole("button", { name: "Take a snapshot" })).toBeVisible();
    await photograph(page, "live-failure");
  },
});
