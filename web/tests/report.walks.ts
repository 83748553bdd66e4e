import type { Locator, Page } from "playwright/test";
import { drive } from "./driver";
import { expect, follow, graphOf, openTab, photograph, rowsOf } from "./tools";

const NOT_HELD = "This report does not hold that";

async function expectAnswered(page: Page): Promise<void> {
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await expect(page.getByRole("status")).toHaveCount(0);
  await expect(page.locator("main"), page.url()).not.toContainText(NOT_HELD, { timeout: 1 });
}

/** The report stores answers under the requests that it expects, so each view shows whether it expected right. */
async function openEach(page: Page, links: Locator): Promise<void> {
  await expect(links.first()).toBeVisible();
  const start = page.url();
  const targets = await Promise.all((await links.all()).map((link) => link.getAttribute("href")));
  for (const target of [...targets, start]) {
    await page.goto(new URL(target ?? "", start).href);
    await expectAnswered(page);
  }
}

function openChoices(page: Page, list: string): Promise<void> {
  return openEach(page, page.getByRole("navigation", { name: list, exact: true }).getByRole("link"));
}

async function openHeapAndCompare(page: Page): Promise<void> {
  for (const tab of ["Heap", "Compare"]) {
    await openTab(page, tab);
    await openChoices(page, "Group by");
    await openChoices(page, "Views");
    await page.locator("main tbody").getByRole("link").first().click();
    await expect(graphOf(page)).toBeVisible();
    await openChoices(page, "Views");
  }
}

await drive({
  async twoCores(page) {
    await expect(page.getByRole("region", { name: "Verdict" })).toContainText("Staffing.Program.Staff");
    await expect(page.getByRole("region", { name: "Verdict" })).toContainText("No verdict2 snapshots show what grew");
    await follow(page, "What holds them");
    await expect(graphOf(page)).toContainText("Staffing.Employee");
    await openChoices(page, "Pages");
    await openHeapAndCompare(page);
    await openTab(page, "Compare");
    await expect(rowsOf(page, "Growth").first()).toContainText("System.String+600+5.7 MiB");
    await follow(page, "System.String");
    for (const label of ["static Staffing.Program.Staff", "Biography 33%", "Name 67%"])
      await expect(graphOf(page)).toContainText(label);
    await follow(page, "Instances now");
    await page.getByLabel("Show values").click();
    await expect(page.getByText(NOT_HELD)).toBeVisible();

    await openTab(page, "Heap");
    await follow(page, "Dominators");
    const boxes = page.getByRole("group", { name: "Treemap" }).getByRole("link");
    await boxes.filter({ hasText: "Employee[]" }).press("Enter");
    await expect(page.getByRole("navigation", { name: "Zoom" })).toContainText(
      /^AllWorkforce.*Employee\[\]17\.\d MiB$/,
    );
    await expect(boxes.first()).toHaveText("Employee 17.2 MiB");
  },

  async aRecordingAndABaseline(page) {
    await openEach(page, page.getByRole("region", { name: "Verdict" }).getByRole("link"));
    await openTab(page, "Compare");
    await expect(page.getByLabel("Before")).toHaveValue("1");
    await openChoices(page, "Views");
  },

  async aRecording(page, { holder, line }) {
    const verdict = page.getByRole("region", { name: "Verdict" });
    await expect(verdict).toContainText(holder);
    await expect(page.getByRole("figure", { name: "Memory", exact: true })).toBeVisible();
    await photograph(page, "report");
    await openEach(page, verdict.getByRole("link"));
    await openChoices(page, "Pages");
    await openHeapAndCompare(page);
    await expect(graphOf(page)).toContainText(holder);
    await openTab(page, "Allocations");
    await expect(page.locator("main")).toContainText(`Program.cs:${line}`);
    await openChoices(page, "Kind of memory");
    await openChoices(page, "Cost");
    await openChoices(page, "View");
    await page.getByRole("navigation", { name: "Cost" }).getByRole("link", { name: "Allocations" }).click();
    await openChoices(page, "View");
    await photograph(page, "report-allocations");
    await expect(page.locator("main img")).toHaveCount(0);
  },
});
