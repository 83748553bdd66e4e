import type { Locator, Page } from "playwright/test";
import { drive } from "./driver";
import { expect, openTab, photograph, rowsOf, treeOf } from "./tools";

const choose = (page: Page, group: string, name: string | RegExp): Promise<void> =>
  page.getByRole("navigation", { name: group, exact: true }).getByRole("link", { name }).click();
const flame = (page: Page): Locator => page.getByRole("application", { name: "Flame graph" });
const box = (page: Page, name: string): Locator =>
  flame(page)
    .locator(`g[name=${JSON.stringify(name)}]`)
    .first();
const sourceLine = (page: Page): Locator => page.getByRole("figure", { name: "Source" }).locator("tr[aria-current]");
const total = (page: Page): Locator => page.getByLabel("Total", { exact: true });
const openFunction = (rows: Locator, name: string): Promise<void> =>
  rows.getByRole("link", { name, exact: true }).first().click();

async function photographInBothThemes(page: Page, name: string): Promise<void> {
  await photograph(page, name);
  await page.emulateMedia({ colorScheme: "dark" });
  await photograph(page, `${name}-dark`);
  await page.emulateMedia({ colorScheme: "light" });
}

await drive({
  async fromTheFrameworkToTheLine(page, { line }) {
    await openTab(page, "Allocations");
    await choose(page, "Kind of memory", "malloc");
    await choose(page, "Cost", /^Allocated/);
    await expect(total(page)).toContainText(/Allocated: an estimated [\d.]+ MiB ±\d+%/);
    await expect(box(page, "Inbox.Parse")).toHaveAttribute("data-code", "own");
    await expect(box(page, "XmlSerializer..ctor")).toHaveAttribute("data-code", "framework");
    await expect(box(page, "operator new")).toHaveAttribute("data-code", "native");
    await photographInBothThemes(page, "allocations-flame");

    await page.keyboard.press("/");
    await page.keyboard.type("xmlserializer..ctor");
    await expect(box(page, "XmlSerializer..ctor")).toHaveAttribute("data-match", "true");
    await expect(box(page, "Inbox.Parse")).toHaveAttribute("data-match", "false");
    await expect(page.getByText(/Stacks with a match have \d+% of the cost/)).toBeVisible();
    await photograph(page, "allocations-search");
    await openFunction(rowsOf(page, "Functions"), "System.Xml.Serialization.XmlSerializer..ctor");
    await openFunction(rowsOf(page, "Callers"), "Billing.Inbox.Parse");
    await expect(sourceLine(page)).toContainText(new RegExp(`MiB${line} +_serializer = new XmlSerializer\\(`));
    await expect(page.getByText(`tests/targets/serializers/Program.cs:${line}`)).toBeVisible();
    await expect(rowsOf(page, "Callees").first()).toContainText("XmlSerializer..ctor");
    await photographInBothThemes(page, "allocations-source");

    await page.getByRole("searchbox").clear();
    await choose(page, "View", "Flame graph");
    await box(page, "Inbox.Parse").click();
    await page.reload();
    await expect(sourceLine(page)).toContainText("new XmlSerializer(");
    await expect(flame(page).locator("g:not(.above)").first()).toHaveAttribute("name", "Inbox.Parse");
    await photograph(page, "allocations-zoom");
    await page.goBack();
    await expect(sourceLine(page)).toHaveCount(0);

    await page.getByLabel("My code only").check();
    await expect(rowsOf(page, "Functions").filter({ hasText: "System." })).toHaveCount(0);
    await expect(rowsOf(page, "Functions").filter({ hasText: "Inbox.Parse" })).toContainText(`Program.cs:${line}`);
    await expect(rowsOf(page, "Functions").filter({ hasText: "<framework only>" })).toHaveCount(1);

    await openTab(page, "CPU");
    await expect(page.getByText("This file has no CPU samples.")).toBeVisible();
  },

  async theHotPathToThePrimes(page, { line }) {
    const prime = "WebApi.HighCpu.CalculatePrimeNumber";
    const functions = rowsOf(page, "Functions");
    await openTab(page, "CPU");
    await expect(functions.filter({ hasText: "WebApi." }).first()).toContainText(`${prime} HighCpu.cs:${line}`);
    await expect(box(page, "HighCpu.CalculatePrimeNumber")).toBeInViewport();
    await photographInBothThemes(page, "cpu-flame");
    await page.getByRole("table", { name: "Functions" }).getByRole("link", { name: "Total" }).click();
    await expect(functions.first()).toContainText("System.Threading.");

    await choose(page, "View", "Top-down");
    const open = treeOf(page, "Top-down").filter({ hasText: "WebApi.HighCpu" });
    await expect(open).toContainText(["HighCpu.Handle", prime]);
    await photograph(page, "cpu-top-down");
    await choose(page, "View", "Hot path");
    const steps = treeOf(page, "Hot path");
    await expect(steps).toContainText([/\d+ frames of the framework/, "WebApi.HighCpu.Handle", prime]);
    await expect(steps).toHaveCount(3);
    await expect(sourceLine(page)).toContainText("candidate % divisor");
    await photograph(page, "cpu-hot-path");

    await choose(page, "Time", "Wall time");
    await expect(total(page)).toContainText("Wall time:");
    await expect(functions.filter({ hasText: "WaitForSocketEvents" })).not.toHaveCount(0);
  },

  async allOfTheMemory(page, { map }) {
    const functions = rowsOf(page, "Functions");
    await openTab(page, "Allocations");
    await expect(functions.filter({ hasText: "Media.Player.Remember" })).toContainText(/MiB.*±\d+%/);
    await choose(page, "View", "Types");
    await photograph(page, "allocations-types");
    await openFunction(rowsOf(page, "Types"), "System.Byte[]");
    await expect(page.getByTitle("Show all types")).toContainText("Only System.Byte[]");
    await expect(box(page, "Player.Remember")).toBeVisible();

    await choose(page, "Kind of memory", "malloc");
    for (const cost of [
      "At the peak",
      "Blocks at the peak",
      "Allocated",
      "Allocations",
      "Temporary",
      "Live at the end",
    ]) {
      await choose(page, "Cost", new RegExp(`^${cost} `));
      await expect(total(page)).toContainText(`${cost}: `);
      await expect(functions.first()).toContainText("%");
    }
    await expect(functions.first()).toContainText("filled_alloc codec.c:");
    await expect(box(page, "codec_decode")).toHaveAttribute("data-code", "own-native");
    await choose(page, "View", "Reversed");
    await expect(flame(page).locator("g").nth(1)).toHaveAttribute("name", "filled_alloc");
    await photograph(page, "allocations-reversed");
    await choose(page, "View", "Bottom-up");
    const callers = treeOf(page, "Bottom-up");
    await callers.filter({ hasText: "codec_decode" }).press("ArrowRight");
    await expect(callers).toContainText(["filled_alloc", "codec_decode", "Media.Player.Play", "Media.Player.Preview"]);
    await photograph(page, "allocations-bottom-up");

    await choose(page, "Kind of memory", "mmap");
    for (const name of ["<untracked>", "<unresolved>", "[heap]", "libcoreclr.so"])
      await expect(functions.getByRole("link", { name, exact: true }).first()).toBeVisible();
    const costs = page.getByRole("navigation", { name: "Cost" }).getByRole("link");
    await expect(costs).toContainText(["Resident", "Private dirty", "Private clean", "Shared", "Address space"]);
    await choose(page, "Cost", "Private dirty");
    await expect(total(page)).toContainText("Private dirty: ");
    await openFunction(functions, "codec_map_frame");
    await expect(sourceLine(page)).toContainText(new RegExp(`${map}\\s+last = mmap`));
    await expect(rowsOf(page, "Callers").first()).toContainText("Media.Player.Capture");

    await choose(page, "View", "Over time");
    await expect(page.getByRole("list", { name: "Legend" })).toContainText(/codec_map_frame [\d.]+ MiB/);
    await photographInBothThemes(page, "allocations-over-time");
    await choose(page, "Cost", "Ever mapped");
    await expect(total(page)).toContainText("Ever mapped: ");
    const whole = await total(page).innerText();
    await page.getByRole("application", { name: "Memory over time" }).focus();
    for (const key of ["End", "Shift+ArrowLeft", "Shift+ArrowLeft", "Enter"]) await page.keyboard.press(key);
    await expect(page.getByTitle("Show the whole recording")).toBeVisible();
    await expect(total(page)).not.toHaveText(whole);
  },

  async namesStayTextAndSmallFramesOpen(page, { hostile }) {
    await openTab(page, "Allocations");
    await expect(page.getByText("This file has no allocation stacks.")).toBeVisible();
    await openTab(page, "CPU");
    await expect(flame(page).locator("div").filter({ hasText: hostile })).toHaveCount(1);
    await expect(flame(page).locator("title").filter({ hasText: hostile })).toHaveCount(1);
    await flame(page).focus();
    for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await expect(sourceLine(page)).toContainText(hostile);
    await page.keyboard.press("Escape");
    await expect(sourceLine(page)).toHaveCount(0);
    for (const view of ["Reversed", "Bottom-up", "Callers and source", "Hot path", "Top-down"]) {
      await choose(page, "View", view);
      await expect(page.getByRole("region", { name: "Calls" })).toContainText(hostile);
      await expect(page.locator("main img, main script")).toHaveCount(0);
    }

    const rows = treeOf(page, "Top-down");
    await rows.filter({ hasText: "Shop.Tree.Walk" }).press("ArrowRight");
    await rows.filter({ hasText: "1 smaller function" }).press("ArrowRight");
    await expect(rows.last()).toContainText("Thread.Sleep");
    await choose(page, "View", "Flame graph");
    await expect(box(page, "Tree.Walk")).toBeVisible();
    await expect(box(page, "Thread.Sleep")).toHaveCount(0);
    await box(page, "Tree.Walk").click();
    await expect(box(page, "Thread.Sleep")).toBeVisible();
  },
});
