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
