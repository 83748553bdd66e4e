"""The right answers for tests/targets/roots: the root of each marker type, and the fields that lead from it."""

HOLDER = "static Roots.Fields.Holder"

EXACT = {
    "InPlainStatic": ("static Roots.Statics.Plain", []),
    "InReadonlyStatic": ("static Roots.Statics.Readonly", []),
    "InPropertyStatic": ("static Roots.Statics.Property", []),
    "InStructStatic": ("static Roots.Statics.Struct", ["Content"]),
    "InStaticOfStruct": ("static Roots.StructWithStatic.Held", []),
    "InNestedClassStatic": ("static Roots.Statics+Nested.Held", []),
    "InGenericStaticOfReference": ("static Roots.Cache<System.String>.Held", []),
    "InGenericStaticOfOtherReference": ("static Roots.Cache<System.Version>.Held", []),
    "InGenericStaticOfValue": ("static Roots.Cache<System.Int32>.Held", []),
    "InGenericStaticWithInstanceOfReference": ("static Roots.Pool<System.String>.Held", []),
    "InGenericStaticWithInstanceOfValue": ("static Roots.Pool<System.Int64>.Held", []),
    "InStaticAndLocal": ("static Roots.Statics.AlsoLocal", []),
    "InThreadStatic": ("thread static Roots.ThreadStatics.Plain", []),
    "InStructThreadStatic": ("thread static Roots.ThreadStatics.Struct", ["Content"]),
    "InGenericThreadStaticOfReference": ("thread static Roots.PerThread<System.String>.Held", []),
    "InGenericThreadStaticOfValue": ("thread static Roots.PerThread<System.Int32>.Held", []),
    "InThreadLocal": (
        "thread static System.Threading.ThreadLocal<Roots.InThreadLocal>.ts_slotArray",
        ["[].Value", "_value"],
    ),
    "InBlockedLocal": ("local in Roots.Locals.Blocked", []),
    "InStructLocal": ("local in Roots.Locals.Blocked", []),
    "InLambdaLocal": ("local in Roots.Locals.StartLambda", []),
    "InAsyncLocal": ("local in Roots.Locals.BlockedAsync", []),
    "InInteriorPointer": ("local in Roots.Locals.Interior", []),
    "InSpan[]": ("local in Roots.Locals.Interior", []),
    "InStrongHandle": ("strong handle", []),
    "InPinnedHandle": ("pinned handle", []),
    "InFinalizationQueue": ("finalization queue", []),
    "InDependentHandle": ("static Roots.Handles.Key", ["(dependent handle)"]),
    "InChainedDependentHandle": ("static Roots.Handles.Key", ["(dependent handle)", "(dependent handle)"]),
    "InField": (HOLDER, ["Field"]),
    "InProperty": (HOLDER, ["Property"]),
    "InInheritedField": (HOLDER, ["inherited"]),
    "InGenericBaseField": (HOLDER, ["FromGenericBase"]),
    "InStructField": (HOLDER, ["Slot.Content"]),
    "InNestedStructField": (HOLDER, ["Outer.Inner.Content"]),
    "InGenericStructField": (HOLDER, ["Pair.Right"]),
    "InGenericNestedStructField": (HOLDER, ["Deep.Right.Right.Content"]),
    "InExplicitLayoutField": (HOLDER, ["Laid.Far"]),
    "InBoxedStruct": ("static Roots.Fields.Boxed", ["Content"]),
    "InArray": ("static Roots.Fields.Array", ["[]"]),
    "InStructArray": ("static Roots.Fields.StructArray", ["[].Content"]),
    "InNestedStructArray": ("static Roots.Fields.NestedStructArray", ["[].Inner.Content"]),
    "InMatrix": ("static Roots.Fields.Matrix", ["[]"]),
    "InStructMatrix": ("static Roots.Fields.StructMatrix", ["[].Content"]),
    "InJaggedArray": ("static Roots.Fields.Jagged", ["[]", "[]"]),
    "InNonAsciiField": ("static Roots.Fields.Données", ["Поле"]),
    "InLargeHeap[]": ("static Roots.Heaps.Large", []),
    "InPinnedHeap[]": ("static Roots.Heaps.Pinned", []),
    "InYoung": ("static Roots.Ages.Young", []),
    "InMiddle": ("static Roots.Ages.Middle", []),
    "InOld": ("static Roots.Ages.Old", []),
    "InEmittedField": ("static Roots.Emitted.Plain", ["Payload"]),
    "InEmittedStatic": ("static Made.AtRunTime.Shared", []),
    "InControlField": ("static Roots.Emitted.Control", ["title\x1b]0;x\x07\r"]),
}

# These paths run through .NET's private fields, which differ between versions: patterns for the root, and for the
# fields joined by " > ".
THROUGH_THE_LIBRARY = {
    "InConcurrentBag": (r"static Roots\.ThreadStatics\.Bag", r".*_array > \[\]"),
    "InAwaitingLocal": (r"static Roots\.Locals\.Never", r".*m_continuationObject > StateMachine\.marker"),
    "InOverlapped": (r"(async pinned|strong) handle", r".*_asyncResult"),
    "InRefCountedHandle": (r"ref-counted handle", r"(_wrappedObject)?"),
    "InCollectibleStatic": (r".*", r".*static Roots\.LoadedPlugin\.Held"),
    "InCollectibleThreadStatic": (r".*", r".*"),
    "InUnloadingStatic": (
        r"static Roots\.Collectible\.Straggler",
        r"\(collectible type\) > (m_slots > \[\] > )?static Roots\.UnloadingPlugin\.Held",
    ),
}

LIVE = {**dict.fromkeys([*EXACT, *THROUGH_THE_LIBRARY], 1), "InFormulaField": 7, "InConcurrentBag[]": 1}
DEAD = {
    **dict.fromkeys(["DeadInWeakHandle", "DeadInLongWeakHandle", "DeadKey", "DeadDependent", "DeadFinalizable"], 1),
    "DeadGarbage": 100,
}


def counts(heapwhy, source, *args):
    """The number of objects of each marker type, whether it is meant to be live or dead."""
    rows = heapwhy.rows(source, *args)
    is_marker = ("Roots.In", "Roots.Dead")
    return {name.removeprefix("Roots."): row["count"] for name, row in rows.items() if name.startswith(is_marker)}


def path_to(heapwhy, source, marker):
    [path] = heapwhy.json("paths", source, "--type", f"Roots.{marker}")["paths"]
    assert (path["count"], path["steps"][-1]["type"]) == (1, f"Roots.{marker}")
    return path["root"], [step["field"] for step in path["steps"][:-1]]
