"""PowerShell, the web API template and Garnet, under load on loopback. Each is watched for `why`'s default time."""

import shutil
import socket
import time
from pathlib import Path
from unittest import SkipTest

from measure import REPO, BenchError, Command, fetch, run
from stage import BUILDING, Json, Program, Stage

SOURCES = REPO / "bench/programs"
BUILT = REPO / "build/bench"
WARM_SECONDS = 5
FOREVER = 2_000_000_000
QUIET = {
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
}
up_to_date: set[str] = set()


def need(tool: str) -> str:
    if not shutil.which(tool):
        raise SkipTest(f"{tool} is not installed")
    return tool


def diagnose(stage: Stage, program: Program) -> Json:
    time.sleep(WARM_SECONDS)
    answer = stage.heapwhy("why", program.pid)
    stage.account_for(program)
    return answer


def powershell(stage: Stage, plant: str) -> Json:
    dll = next(fetch("powershell").rglob("unix/pwsh.dll"))
    command: Command = [fetch("runtime", "10") / "dotnet", dll, "-NoProfile", "-File", SOURCES / "busy.ps1", plant]
    return diagnose(stage, stage.ready(command, {**QUIET, "HOME": str(stage.folder)}))


def generate_template(project: Path, env: dict[str, str]) -> None:
    """The template as it comes, and a line that lets Planted.cs add a leak."""
    new: Command = [fetch("sdk") / "dotnet", "new", "webapi", "--no-restore", "--no-update-check", "--force"]
    run([*new, "--no-https", "--output", project], env)
    program, line = project / "Program.cs", "var app = builder.Build();"
    if line not in program.read_text():
        raise BenchError(f"the web API template no longer has the line `{line}`")
    program.write_text(program.read_text().replace(line, f"{line}\nPlanted.Leaks.AddTo(app);"))
    shutil.copy(SOURCES / "Planted.cs", project)


def build(stage: Stage, name: str) -> Command:
    project, env = BUILT / name, {**stage.env, **QUIET, "DOTNET_ROOT": str(fetch("sdk"))}
    with BUILDING:
        if name not in up_to_date:
            if name == "template":
                generate_template(project, env)
            else:
                shutil.copytree(SOURCES / name, project, dirs_exist_ok=True)
            options = ["--configuration", "Release", "--disable-build-servers", "-p:NuGetAudit=false"]
            run([fetch("sdk") / "dotnet", "build", project, *options, "--output", project / "bin/out"], env)
            up_to_date.add(name)
    return [fetch("runtime", "10") / "dotnet", project / f"bin/out/{name}.dll"]


def template(stage: Stage, plant: str) -> Json:
    settings = ["--urls", "http://127.0.0.1:0", "--contentRoot", str(BUILT / "template"), "--plant", plant]
    server = stage.start([*build(stage, "template"), *settings], QUIET)
    (address,) = server.after("Now listening on:")
    stage.start([need("wrk"), "-t1", "-c16", "-d1h", f"{address}/weatherforecast"])
    return diagnose(stage, server)


def garnet(stage: Stage, plant: str) -> Json:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--memory", "256m", "--index", "16m"]
    server = stage.ready([*build(stage, "cachehost"), plant, *options], QUIET)
    client: Command = [need("redis-benchmark"), "-h", "127.0.0.1", "-p", port, "-q", "-c", 4, "-r", 2000]
    stage.start([*client, "-l", "-n", 4000, "-d", 200, "-t", "set,get,incr,lpush,lpop,sadd,hset,zadd"])
    if plant == "jobs":
        stage.start([*client, "-c", 1, "-n", FOREVER, "rpush", "jobs", "job:__rand_int__"])
    return diagnose(stage, server)
