import type { Locator, Page } from "playwright/test";
import { drive } from "./driver";
import { expect, follow, graphOf, openTab, photograph, regionOf, rowsOf, treeOf } from "./tools";

const choose = (page: Page, list: string, name: string): Promise<void> =>
  follow(page.getByRole("navigation", { name: list }), name);
const totalsOf = (page: Page): Locator => page.getByRole("list", { name: "Totals" });

await drive({
  async twoCores(page) {
    await openTab(page, "Compare");
    await expect(rowsOf(page, "Growth").first()).toContainText("System.String+600+5.7 MiB");
    await expect(totalsOf(page)).toContainText("--track-objects");
    await photograph(page, "compare-cores");

    await follow(page, "System.String");
    await expect(graphOf(page).getByRole("link")).toHaveText([
      /^static Staffing\.Program\.Staff 100%/,
      /Workforce<.*Employee> 100%/,
      /List<.*Employee> 100%/,
      /^Staffing\.Employee 100%/,
      /^Staffing\.PersonName 67%/,
      /^System\.String 100% · 5\.7 MiB/,
    ]);
    for (const label of ["Biography 33%", "Name 67%", "Given 33%", "Family 33%", "_members", "[*]"])
      await expect(graphOf(page)).toContainText(label);
    await photograph(page, "paths-growth");
    await rowsOf(page, "Paths").filter({ hasText: "Biography" }).getByRole("checkbox").click();
    await expect(graphOf(page).getByRole("link").first()).toContainText("67%");
    await expect(graphOf(page)).not.toContainText("Biography");

    await choose(page, "Views", "Referred to by");
    await expect(treeOf(page, "Referrers").nth(1)).toContainText("Staffing.PersonName Given, Family+200");
    await choose(page, "Views", "Growth");
    await expect(rowsOf(page, "Growth")).toHaveText([/^Staffing\.PersonName\+400/, /^Staffing\.Employee\+200/]);
    await page.getByLabel("After").selectOption({ label: "before.core" });
    await expect(page.getByText("These are the same snapshot.")).toBeVisible();
    await page.getByLabel("Before").selectOption({ label: "after.core" });
    await expect(rowsOf(page, "Growth").last()).toContainText("Staffing.PersonName−400");
  },

  async webService(page) {
    await openTab(page, "Compare");
    await expect(rowsOf(page, "Growth").first()).toContainText("System.Byte[]");
    const askedAhead = page.waitForResponse(/refs\?.*incoming=1.*WebApi\.Report$/);
    await follow(page, "WebApi.Report");
    await askedAhead;
    await choose(page, "Views", "Refers to");
    await expect(treeOf(page, "References").nth(1)).toContainText("Content System.Byte[] +300+2.9 MiB");
    await follow(page, "Remove the filter: this type only");
    await follow(page, "System.Byte[]");
    await expect(graphOf(page)).toContainText(/ConcurrentDictionary<.*Guid, .*Object>/);
    await expect(graphOf(page)).toContainText("_reports");
    await expect(graphOf(page)).toContainText("WebApi.ReportService");
    await expect(graphOf(page)).not.toContainText("ConstructorCallSite");
    await photograph(page, "paths-service");
    await follow(graphOf(page), /steps in the framework/);
    await expect(graphOf(page)).toContainText("ConstructorCallSite");

    await page.emulateMedia({ colorScheme: "dark" });
    await openTab(page, "Heap");
    await follow(page, "System.String");
    await expect(rowsOf(page, "Paths").first()).toContainText("Product.Name");
    await photograph(page, "paths-dark");
    await openTab(page, "Heap");
    await choose(page, "Views", "Dominators");
    await expect(page.getByRole("group", { name: "Treemap" })).toContainText("Catalogue");
    await photograph(page, "dominators-dark");
  },

  async proxies(page, facts) {
    await openTab(page, "Compare");
    await expect(page.getByLabel("Before")).toHaveValue("1:1");
    await expect(page.getByLabel("After")).toHaveValue("1:3");
    await choose(page, "Group by", "namespace");
    const clients = rowsOf(page, "Growth").filter({ hasText: "Gateway.Clients" });
    await expect(clients.getByRole("link").nth(1)).toHaveText(String(facts.new));
    await expect(rowsOf(page, "Growth").filter({ hasText: "System.Net.Sockets" })).toBeVisible();
    await photograph(page, "compare-tracked");
    await clients.getByRole("link").nth(1).click();
    await expect(rowsOf(page, "Groups")).toHaveCount(1);
    await expect(rowsOf(page, "Groups").getByRole("cell").nth(1)).toHaveText(String(facts.new));

    for (const fate of ["survived", "new"]) {
      await openTab(page, "Compare");
      await follow(totalsOf(page), new RegExp(`^${fate}`, "i"));
      await choose(page, "Group by", "dominator");
      await follow(page, "Gateway.Clients.StockProxy");
      const socket = page.getByRole("link", { name: "System.Net.Sockets.Socket", exact: true });
      const count = await rowsOf(page, "Groups").filter({ has: socket }).getByRole("cell").nth(1).innerText();
      // One for each proxy, but a snapshot may catch a proxy in the making.
      expect(Math.abs(Number(count) - facts[fate])).toBeLessThanOrEqual(1);
    }
    await photograph(page, "new-objects");

    await openTab(page, "Compare");
    await follow(totalsOf(page), /^Dead/);
    await choose(page, "Views", "Instances");
    await rowsOf(page, "Instances").getByRole("link").first().click();
    await expect(regionOf(page, "Path from a root")).toBeVisible();
    await expect(page.getByLabel("Snapshot", { exact: true })).toHaveValue("1:1");
  },

  async referencesAndObjects(page) {
    await openTab(page, "Compare");
    await expect(page.getByText("Comparing takes two snapshots.")).toBeVisible();
    await openTab(page, "Heap");
    await expect(rowsOf(page, "Groups").first()).toContainText("System.String");
    await photograph(page, "heap");
    await choose(page, "Views", "Dominators");
    const treemap = page.getByRole("group", { name: "Treemap" });
    await expect(treeOf(page, "Dominators").filter({ hasText: "static Program.Staff" })).toContainText("11.5 MiB");
    await photograph(page, "dominators");
    await treemap.getByRole("link", { name: /^Workforce<Employee>/ }).click({ position: { x: 8, y: 8 } });
    await expect(page.getByRole("navigation", { name: "Zoom" })).toContainText("Workforce<Employee>");
    await expect(treemap).toContainText("PersonName 7.7 MiB");
    await expect(treemap).not.toContainText("Dictionary");

    await choose(page, "Views", "Refers to");
    const references = treeOf(page, "References");
    await references.filter({ hasText: /^\s*Staffing\.Employee 400/ }).focus();
    for (const key of ["ArrowRight", "ArrowRight", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
    const names = references.filter({ hasText: "Given, Family" });
    await expect(names).toContainText("System.String 8007.6 MiB7.6 MiB");
    await page.reload();
    await expect(names).toHaveAttribute("aria-level", "3");
    await follow(page, "Staffing.Employee");
    await expect(page.getByRole("link", { name: "Where it is allocated" })).toHaveAttribute(
      "href",
      /allocations.*Employee/,
    );
    await choose(page, "Views", "Refers to");
    await expect(references.first()).toContainText("Staffing.Employee 40012.5 KiB11.5 MiB");
    await photograph(page, "references");

    await choose(page, "Views", "Instances");
    const first = rowsOf(page, "Instances").first().getByRole("link");
    const address = await first.innerText();
    await follow(page, "Next");
    await expect(page.getByText("51 to 100 of 400")).toBeVisible();
    await expect(first).not.toHaveText(address);
    await photograph(page, "instances");
    await first.click();
    await expect(regionOf(page, "Path from a root")).toContainText("static Staffing.Program.Staff");
    await expect(regionOf(page, "Allocated at")).toContainText("Staffing.Program.Hire Program.cs:");
    await expect(treeOf(page, "Referrers")).toContainText("Staffing.Employee[]");
    const fields = treeOf(page, "Fields");
    await expect(fields).toHaveText([/^Name/, /^Biography/]);
    await fields.first().press("ArrowRight");
    await expect(fields).toHaveText([/^Name/, /^Given/, /^Family/, /^Biography/]);
    const text = /([a-z])\1{20}/;
    await expect(page.locator("main")).not.toContainText(text);
    await page.getByLabel("Show values").click();
    await expect(fields.nth(1)).toContainText(text);
    await photograph(page, "object");
    await fields.first().press("Enter");
    await expect(page.getByRole("heading", { level: 1 })).toContainText("Staffing.PersonName at 0x");
  },

  async hostileNames(page, facts) {
    const types: string[] = facts.types;
    for (const [index, type] of types.entries()) {
      await openTab(page, "Heap");
      await page.getByLabel("File").selectOption({ index });
      await page.getByLabel("Search").fill(type);
      await follow(page, `Roots.${type}`);
      await expect(graphOf(page)).toContainText(type);
      for (const view of ["Refers to", "Referred to by", "Dominators"]) {
        await choose(page, "Views", view);
        await expect(regionOf(page, view)).toContainText(type);
      }
      await choose(page, "Views", "Instances");
      await rowsOf(page, "Instances").getByRole("link").first().click();
      await expect(regionOf(page, "Path from a root")).toContainText(type);
      await expect(page.locator("main img")).toHaveCount(0);
      await photograph(page, `hostile-${index}`);
    }
  },
});
