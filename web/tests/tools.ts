import { expect as quickExpect, type Locator, type Page } from "playwright/test";

export const expect = quickExpect.configure({ timeout: 30_000 });

export function openTab(page: Page, title: string): Promise<void> {
  return page.getByRole("navigation", { name: "Pages", exact: true }).getByRole("link", { name: title }).click();
}

export function rowsOf(page: Page, table: string): Locator {
  return page.getByRole("table", { name: table }).locator("tbody tr");
}

export function treeOf(page: Page, name: string): Locator {
  return page.getByRole("treegrid", { name }).locator("tbody tr");
}

export function regionOf(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

/** Saves a picture of the page if HEAPWHY_SCREENSHOTS names a folder. */
export async function photograph(page: Page, name: string): Promise<void> {
  const folder = process.env.HEAPWHY_SCREENSHOTS;
  if (!folder) return;
  await expect(page.getByRole("status")).toHaveCount(0);
  await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
}

export function follow(within: Page | Locator, name: string | RegExp): Promise<void> {
  return within.getByRole("link", { name, exact: true }).first().click();
}

export function graphOf(page: Page): Locator {
  return page.getByRole("group", { name: "Graph of paths" });
}
