import { drive } from "./driver";
import { expect, openTab, photograph, rowsOf } from "./tools";

await drive({
  async aStarvedPoolLeadsToTheOwnerOfItsLock(page, { waitAll, lock, sleep, owner }) {
    await openTab(page, "Threads");
    await expect(page.getByRole("region", { name: "Findings" })).toContainText(/starv/i);
    const boxes = page.getByRole("article");
    const waiting = boxes.filter({ hasText: "waits for a task that" }).first();
    await expect(waiting).toContainText("Task.WaitAll");
    await expect(page.getByRole("link", { name: `BlockingThreads.cs:${waitAll}` }).first()).toBeVisible();
    await expect(boxes.filter({ hasText: `BlockingThreads.cs:${lock}` }).first()).toBeVisible();
    await photograph(page, "threads");

    const gate = rowsOf(page, "Locks").filter({ hasText: "WebApi.Ledger._gate" });
    await expect(gate).toContainText("sleeps");
    await gate.getByRole("link", { name: String(owner), exact: true }).click();
    await expect(boxes).toHaveText([new RegExp(`^1 thread.*Ledger.Post.*BlockingThreads.cs:${sleep}.*Thread.Sleep`)]);
    await page.getByRole("link", { name: `BlockingThreads.cs:${sleep}` }).click();
    await expect(page.locator("[aria-current=location]")).toContainText("Thread.Sleep");
    await photograph(page, "threads-source");
    await expect(boxes).not.toContainText("ThreadPoolWorkQueue");
    await page.getByLabel("All frames").check();
    await expect(boxes).toContainText("ThreadPoolWorkQueue.Dispatch");
  },

  async deadlocksAndAsyncCalls(page, { hostile, stuckCalls }) {
    await page.getByLabel("File").selectOption({ index: 0 });
    await openTab(page, "Threads");
    await expect(page.getByRole("region", { name: "Findings" })).toContainText("Deadlock");
    await expect(page.getByRole("region", { name: "Parallel stacks" })).toContainText(hostile);
    await page.emulateMedia({ colorScheme: "dark" });
    await photograph(page, "threads-dark");
    await page.getByLabel("Search the frames").fill("no such frame");
    await expect(page.getByText("No stack matches.")).toBeVisible();
    await page.getByLabel("Search the frames").clear();

    await page.getByLabel("File").selectOption({ index: 1 });
    await page.getByRole("link", { name: "Async calls" }).click();
    await expect(page.getByRole("article").locator(".stuck")).toHaveCount(stuckCalls);
    await photograph(page, "threads-async");
  },
});
