"""The counters of a web service under load tell its three faults apart."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow

PROVIDERS = "System.Runtime,Microsoft.AspNetCore.Hosting"
SECONDS = 8
CONNECTIONS = 32
MB = 1_000_000


def watch(heapwhy, start, runtime, route):
    """Each counter's values while wrk calls ROUTE."""
    service = start("webapi", runtime, env={"DOTNET_PROCESSOR_COUNT": 1})
    load = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS + 5}s", f"http://127.0.0.1:{service.ready[1]}/{route}"]
    with subprocess.Popen(load, stdout=subprocess.DEVNULL) as wrk:
        try:
            line = ["counters", "monitor", "-p", service.pid, "--counters", PROVIDERS, "--duration", SECONDS]
            text = heapwhy.run(*line).stdout
        finally:
            wrk.kill()
            service.process.kill()
    series = {}
    for _, _, name, value, *_ in (line.split("\t") for line in text.splitlines()):
        series.setdefault(name, []).append(float(value))
    return series


def symptoms(series, major):
    def values(start):
        return next(values for name, values in series.items() if name.startswith(start))

    if major >= 9:
        queue, memory = values("dotnet.thread_pool.queue.length"), values("dotnet.process.memory.working_set")
        threads = values("dotnet.thread_pool.thread.count")
        cpu_time = values("dotnet.process.cpu.time (s)[cpu.mode=user]")
        cpus = (cpu_time[-1] - cpu_time[1]) / (len(cpu_time) - 2)
    else:
        queue, memory = values("ThreadPool Queue Length"), [size * MB for size in values("Working Set")]
        threads = values("ThreadPool Thread Count")
        cpus = min(values("CPU Usage")[-2:]) / 100
    in_flight = values("http.server.active_requests" if major >= 8 else "Current Requests")
    return {
        "queue": max(queue[-2:]),
        "new threads": threads[-1] - threads[0],
        "cpus": cpus,
        "growth": memory[-1] - memory[1],
        "in flight": max(in_flight),
    }


def test_faults_are_told_apart(heapwhy, start, runtime):
    if not shutil.which("wrk"):
        pytest.skip("the load comes from wrk")
    blocked, busy, leaking = (
        symptoms(watch(heapwhy, start, runtime, route), runtime.major)
        for route in ("blocking-threads", "high-cpu", "memory-leak")
    )
    assert blocked["queue"] >= CONNECTIONS / 2 and blocked["new threads"] >= 1 and blocked["in flight"] >= 1
    assert busy["cpus"] > 3 * blocked["cpus"]
    assert leaking["growth"] > max(20 * MB, 3 * blocked["growth"], 3 * busy["growth"])
