"""The page of threads, in a browser."""

import functools

from browser import viewing, walk
from harness import REPO, wait_until
from test_threads import HOSTILE, blocking_requests, line_of, start_blocked


def test_scenario_b_blocking_threads(heapwhy, start, newest, tmp_path):
    target = start("webapi", newest, env={"DOTNET_ThreadPool_ForceMinWorkerThreads": "20", "DOTNET_TieredPGO": "0"})
    file = tmp_path / "starved.heapwhy"

    def owner_once_starved():
        answer = heapwhy.json("threads", heapwhy.snapshot(target.pid, file), "--top", "0")
        chains = [group for group in answer["groups"] if "waits for a task that" in group["description"]]
        sleepers = [group["thread_ids"] for group in answer["groups"] if group["description"] == "sleeps"]
        return answer["thread_pool"]["starved"] and chains and sleepers and sleepers[0][0]

    with blocking_requests(target, 20):
        owner = wait_until(owner_once_starved, "the pool starved behind the lock", timeout=45)
    target.stop()
    line = functools.partial(line_of, "webapi/BlockingThreads.cs")
    facts = {"waitAll": line("WaitAll"), "lock": line("lock"), "sleep": line("Sleep"), "owner": owner}
    with viewing(heapwhy, file, "--source", REPO) as server:
        walk(server.url, "threads.aStarvedPoolLeadsToTheOwnerOfItsLock", **facts)


def test_deadlocks_and_async_calls(heapwhy, start, newest, tmp_path):
    files = [heapwhy.snapshot(start_blocked(start, newest, mode).pid, tmp_path / mode) for mode in ("waits", "awaits")]
    stuck = sum(group["stuck"] for group in heapwhy.json("threads", files[1], "--async", "--top", "0")["groups"])
    assert stuck
    with viewing(heapwhy, *files) as server:
        walk(server.url, "threads.deadlocksAndAsyncCalls", hostile=HOSTILE, stuckCalls=stuck)
