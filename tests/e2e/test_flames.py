"""The views of `stacks` that the page draws, on traces whose profile is known."""

import random

import pytest

import profile_builder as built

pytestmark = pytest.mark.sanitized

MAIN, PAY, WALK, SLEEP = "Shop.Program.Main", "Shop.Cart.Pay", "Shop.Tree.Walk", "System.Threading.Thread.Sleep"
ROUND, GC = "Shop.Money<System.Int32, System.Byte[]>.Round", "[native code of thread GC]"


def milliseconds(seconds):
    return round(seconds * 1000)


def with_paths(rows):
    path = []
    for row in rows:
        path[row["depth"] :] = [row["function"]]
        yield tuple(path), row


def nodes_of(answer):
    """By the functions on the way to each, without the root."""
    nodes = answer["nodes"][1:]
    return dict(with_paths({**node, **answer["frames"][node["frame"]], "depth": node["depth"] - 1} for node in nodes))


@pytest.fixture(scope="module")
def shop(shared_path):
    (shared_path / "shop").write_bytes(built.shop())
    return shared_path / "shop"


@pytest.fixture(scope="module")
def bushy(shared_path):
    """More nodes than a flame has room for, many of them equal, with recursion."""
    methods = {0x1000 * number: (built.SHOP, "Shop.Part", f"M{number}") for number in range(1, 7)}
    trace, chance, count = built.ProfileTrace(), random.Random(1), 1500
    for at in range(count):
        trace.run(built.BUSY, at, at + 1, *chance.choices(list(methods), [9, 5, 3, 1, 1, 1], k=chance.randint(1, 14)))
    (shared_path / "bushy").write_bytes(trace.end(count, methods))
    return shared_path / "bushy"


@pytest.mark.parametrize(("flame", "tree"), [("flame", "top-down"), ("flame-reverse", "bottom-up")])
def test_a_flame_is_the_large_part_of_its_tree(heapwhy, bushy, flame, tree):
    whole = dict(with_paths(heapwhy.json("stacks", bushy, "--wall", "--view", tree, "--top", 0)["rows"]))

    def check(*zoom):
        answer = heapwhy.json("stacks", bushy, "--wall", "--view", flame, *zoom)
        nodes = nodes_of(answer)
        below = {path: node["omitted_total"] for path, node in nodes.items()}
        for path, node in nodes.items():
            assert (node["self"], node["total"]) == (whole[path]["self_seconds"], whole[path]["total_seconds"])
            below[path[:-1]] = below.get(path[:-1], answer["nodes"][0]["omitted_total"]) + node["total"]
        assert below[()] == pytest.approx(answer["seconds"])
        for path, node in nodes.items():
            assert flame != "flame" or node["self"] + below[path] == pytest.approx(node["total"])
        return nodes

    nodes = check()
    assert 2499 <= len(nodes) < 2499 + 14 < len(whole)
    assert min(node["total"] for node in nodes.values()) >= max(
        whole[path]["total_seconds"] for path in whole.keys() - nodes
    )
    zoom = next(path for path, node in nodes.items() if len(path) == 3)
    finer = check("--zoom", nodes[zoom]["id"])
    assert finer[zoom]["id"] == nodes[zoom]["id"]
    assert finer.keys() == {zoom[:1], zoom[:2], *(path for path in whole if path[:3] == zoom)}


def test_the_hot_path_is_whole_however_thin(heapwhy, bushy):
    answer = heapwhy.json("stacks", bushy, "--wall", "--view", "flame")
    hot_path = heapwhy.json("stacks", bushy, "--wall")["hot_path"]
    end = answer["nodes"][answer["hot_path_end"]]
    assert (end["depth"], end["total"]) == (len(hot_path), hot_path[-1]["total_seconds"])


def test_a_flame_has_the_hot_path_and_ids_that_hold_for_any_cost(heapwhy, shop):
    answer = heapwhy.json("stacks", shop, "--view", "flame")
    nodes, wall = nodes_of(answer), nodes_of(heapwhy.json("stacks", shop, "--view", "flame", "--wall"))
    assert list(nodes)[answer["hot_path_end"] - 1] == (MAIN, PAY, ROUND)
    assert wall[MAIN, PAY]["id"] == nodes[MAIN, PAY]["id"] and "stacks" not in answer
    assert [nodes[(GC,)]["code"], wall[MAIN, PAY]["code"], wall[MAIN, SLEEP]["code"]] == ["none", "own", "framework"]
    zoom = ["--zoom", wall[MAIN, SLEEP]["id"]]
    heapwhy.fails("stacks", shop, "--view", "flame", "--json", *zoom, says="none of this cost")
    for wrong in (
        zoom,
        ["--view", "flame"],
        ["--view", "flame", "--json", "--zoom", "x"],
        ["--kind=cpu", "--view=types"],
    ):
        heapwhy.run("stacks", shop, *wrong, status=2)


def test_my_code_counts_other_frames_as_their_caller(heapwhy, shop):
    def costs(*options):
        rows = heapwhy.json("stacks", shop, "--my-code", *options)["rows"]
        return {
            row["function"]: (milliseconds(row["self_seconds"]), milliseconds(row["total_seconds"])) for row in rows
        }

    assert costs("--wall") == {MAIN: (100, 200), ROUND: (76, 76), PAY: (24, 64), WALK: (0, 36)}
    assert costs()[GC] == (10, 10)


def test_a_search_counts_each_stack_once(heapwhy, shop):
    answer = heapwhy.json("stacks", shop, "--wall", "--search", "SHOP. a", "--brief")
    assert {row["function"] for row in answer["rows"]} == {MAIN, PAY, WALK} and answer["matched_share"] == 1
    assert not {"stacks", "hot_path"} & answer.keys()
    assert heapwhy.json("stacks", shop, "--wall", "--search", "walk")["matched_share"] == pytest.approx(36 / 200)


def test_a_function_has_the_cost_of_each_line(heapwhy, shop):
    def lines(function):
        rows = heapwhy.json("stacks", shop, "--wall", "--function", function, "--assembly", "Shop")["lines"]
        return [(row["line"], milliseconds(row["total_seconds"])) for row in rows]

    assert lines(ROUND) == [(42, 76)] and lines(WALK) == [(None, 36)]
    heapwhy.fails("stacks", shop, "--function", ROUND, "--assembly", "Other", says="no function")
