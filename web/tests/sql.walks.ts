import { drive } from "./driver";
import { expect, openTab, photograph, rowsOf } from "./tools";

await drive({
  async queries(page) {
    await openTab(page, "SQL");
    const rows = rowsOf(page, "Rows");
    const run = async (query: string) => {
      await page.getByRole("textbox", { name: "Query" }).fill(query);
      await page.keyboard.press("Control+Enter");
    };
    for (const [example, first] of [
      ["What retains most", "Dictionary"],
      ["Your own types", "Staffing."],
      ["Fields that hold strings", "Entry[]"],
      ["The largest statics", "static Staffing.Program.Handbook"],
    ]) {
      await page.getByRole("link", { name: example }).click();
      await expect(rows.first()).toContainText(first);
    }
    await photograph(page, "sql");

    await run("SELECT 9007199254740993 AS odd, '<img src=x onerror=alert(1)></script>' AS text, NULL AS none");
    await expect(rows.getByRole("cell")).toHaveText([
      "9007199254740993",
      "<img src=x onerror=alert(1)></script>",
      "NULL",
    ]);
    await run(`SELECT '${"x ".repeat(20_000)}'`);
    await expect(page.getByRole("alert")).toContainText("too long to send");
    await run("SELECT colour FROM objects");
    await expect(page.getByRole("alert")).toContainText(/No such column: colour.*The columns of objects/);
    await run("SELECT id FROM objects");
    await expect(page.getByText(/The first 1,000 of [\d,]+ rows/)).toBeVisible();
    await page.goBack();
    await expect(page.getByRole("textbox", { name: "Query" })).toHaveValue("SELECT colour FROM objects");

    await run("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n");
    await page.getByRole("button", { name: "Stop" }).click();
    await expect(page.getByText("Ask what no other page shows.")).toBeVisible();
  },
});
