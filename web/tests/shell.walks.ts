import { renameSync } from "node:fs";
import { drive } from "./driver";
import { expect, openTab, photograph, rowsOf } from "./tools";

await drive({
  async everyViewHasItsUrl(page) {
    await openTab(page, "Heap");
    const rows = rowsOf(page, "Groups");
    await expect(rows.first()).toContainText("System.String");
    await photograph(page, "shell");
    await page.getByRole("link", { name: "Next" }).click();
    await expect(page.getByText(/^51 to /)).toBeVisible();

    await page.keyboard.press("/");
    await page.keyboard.type("staffing personname");
    await expect(rows).toHaveText([/Staffing\.PersonName600/]);
    await page.getByLabel("File").selectOption({ index: 0 });
    await expect(rows).toHaveText([/Staffing\.PersonName400/]);
    await page.reload();
    await expect(rows).toHaveText([/Staffing\.PersonName400/]);
    await page.goBack();
    await expect(rows).toHaveText([/Staffing\.PersonName600/]);
    await page.goBack();
    await expect(page.getByText(/^1 to 50 of/)).toBeVisible();
  },

  async nothingOutlastsItsSnapshot(page, { file, next }) {
    await page.goto(`${page.url()}#/heap?type=Staffing.Employee&view=instances`);
    const totals = page.getByRole("list", { name: "Totals" });
    await expect(totals).toContainText("Objects 400");
    renameSync(next, file);
    await expect(totals).toContainText("Objects 600");

    // Only the server has all of them, so the page cannot sort them.
    await expect(rowsOf(page, "Instances")).toHaveCount(50);
    await expect(page.locator("thead a")).toHaveCount(0);
    await rowsOf(page, "Instances").getByRole("link").first().click();
    await expect(page.getByRole("heading", { level: 1 })).toContainText(" at 0x");
    await page.getByLabel("File").selectOption({ index: 0 });
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Live objects");

    await page.getByRole("link", { name: "Paths from roots" }).click();
    const ticks = rowsOf(page, "Paths").getByRole("checkbox");
    await ticks.first().press("ArrowDown");
    await expect(ticks.nth(1)).toBeFocused();
    await page.keyboard.press("3");
    await expect(page.getByLabel("Before")).toBeVisible();
  },

  async damageIsToldOnce(page) {
    await openTab(page, "Compare");
    await expect(rowsOf(page, "Growth").first()).toContainText("System.String");
    await expect(page.getByText("cut short or damaged")).toHaveCount(1);
  },

  async followsTheSystemsThemeUntilOneIsChosen(page) {
    const root = page.locator("html");
    await expect(root).toHaveCSS("color-scheme", "light");
    await page.emulateMedia({ colorScheme: "dark" });
    await expect(root).toHaveCSS("color-scheme", "dark");
    await photograph(page, "shell-dark");
    await page.getByRole("button", { name: "Switch to the light theme" }).click();
    await page.reload();
    await expect(page.getByRole("button", { name: "Switch to the dark theme" })).toBeVisible();
  },
});
