#include "model/known_types.h"

#include "model/known_resources.h"
#include "model/known_waits.h"

#define GENERIC "System.Collections.Generic."
#define CONCURRENT "System.Collections.Concurrent."
#define IMMUTABLE "System.Collections.Immutable."
#define THREADING "System.Threading."
#define COMPILER "System.Runtime.CompilerServices."

#define COLLECTION(type_name, ...)                                       \
	{                                                                \
		.name = type_name, .role = KNOWN_COLLECTION, __VA_ARGS__ \
	}
#define PART(type_name, ...)                                       \
	{                                                          \
		.name = type_name, .role = KNOWN_PART, __VA_ARGS__ \
	}

static const struct known_type table[] = {
	COLLECTION(GENERIC "List", .inner = "_items", .count = "_size"),
	COLLECTION(GENERIC "Queue", .inner = "_array", .count = "_size"),
	COLLECTION(GENERIC "Stack", .inner = "_array", .count = "_size"),
	COLLECTION(GENERIC "Deque", .inner = "_array", .count = "_size"),
	COLLECTION(GENERIC "PriorityQueue", .inner = "_nodes", .count = "_size"),
	COLLECTION(GENERIC "SortedList", .inner = "keys values", .count = "_size"),
	COLLECTION(GENERIC "Dictionary", .inner = "_buckets _entries _keys _values", .count = "_count",
		   .count_less = "_freeCount"),
	COLLECTION(GENERIC "OrderedDictionary", .inner = "_buckets _entries", .count = "_count"),
	COLLECTION(GENERIC "HashSet", .inner = "_buckets _entries", .count = "_count", .count_less = "_freeCount"),
	COLLECTION(GENERIC "LinkedList", .inner = "head"),
	PART(GENERIC "LinkedListNode", .inner = "next prev", .incidental = "list"),
	COLLECTION(GENERIC "SortedDictionary", .inner = "_set"),
	COLLECTION(GENERIC "SortedSet", .inner = "root"),
	PART(GENERIC "SortedSet+Node", .inner = "Left Right"),
	COLLECTION("System.Collections.ObjectModel.Collection", .inner = "items"),
	COLLECTION("System.Collections.ObjectModel.ReadOnlyCollection", .inner = "list"),
	COLLECTION("System.Collections.ArrayList", .inner = "_items", .count = "_size"),
	COLLECTION("System.Collections.Queue", .inner = "_array", .count = "_size"),
	COLLECTION("System.Collections.Stack", .inner = "_array", .count = "_size"),
	COLLECTION("System.Collections.Hashtable", .inner = "_buckets", .count = "_count"),

	COLLECTION(CONCURRENT "ConcurrentDictionary", .inner = "_tables"),
	PART(CONCURRENT "ConcurrentDictionary+Tables", .inner = "_buckets _locks _countPerLock"),
	PART(CONCURRENT "ConcurrentDictionary+Node", .inner = "_next"),
	COLLECTION(CONCURRENT "ConcurrentQueue", .inner = "_head _tail _crossSegmentLock"),
	PART(CONCURRENT "ConcurrentQueueSegment", .inner = "_slots _nextSegment", .count = "_headAndTail.Tail",
	     .count_less = "_headAndTail.Head"),
	COLLECTION(CONCURRENT "SingleProducerSingleConsumerQueue", .inner = "_head _tail"),
	PART(CONCURRENT "SingleProducerSingleConsumerQueue+Segment", .inner = "_array _next"),
	COLLECTION(CONCURRENT "ConcurrentStack", .inner = "_head"),
	PART(CONCURRENT "ConcurrentStack+Node", .inner = "_next"),
	COLLECTION(CONCURRENT "ConcurrentBag", .inner = "_locals _workStealingQueues"),
	PART(CONCURRENT "ConcurrentBag+WorkStealingQueue", .inner = "_array _nextQueue", .count = "_tailIndex",
	     .count_less = "_headIndex"),
	COLLECTION(CONCURRENT "BlockingCollection", .inner = "_collection", .mechanism = MECHANISM_QUEUE),
	COLLECTION(THREADING "Channels.UnboundedChannel", .inner = "_items", .mechanism = MECHANISM_QUEUE),
	COLLECTION(THREADING "Channels.SingleConsumerUnboundedChannel", .inner = "_items",
		   .mechanism = MECHANISM_QUEUE),
	COLLECTION(THREADING "Channels.BoundedChannel", .inner = "_items", .mechanism = MECHANISM_QUEUE),

	COLLECTION(IMMUTABLE "ImmutableList", .inner = "_root"),
	PART(IMMUTABLE "ImmutableList+Node", .inner = "_left _right"),
	COLLECTION(IMMUTABLE "ImmutableDictionary", .inner = "_root"),
	COLLECTION(IMMUTABLE "ImmutableHashSet", .inner = "_root"),
	PART(IMMUTABLE "SortedInt32KeyNode", .inner = "_left _right"),
	COLLECTION(IMMUTABLE "ImmutableSortedDictionary", .inner = "_root"),
	PART(IMMUTABLE "ImmutableSortedDictionary+Node", .inner = "_left _right"),
	COLLECTION(IMMUTABLE "ImmutableSortedSet", .inner = "_root"),
	PART(IMMUTABLE "ImmutableSortedSet+Node", .inner = "_left _right"),
	COLLECTION(IMMUTABLE "ImmutableQueue", .inner = "_backwards _forwards _backwardsReversed"),
	COLLECTION(IMMUTABLE "ImmutableStack", .inner = "_tail"),

	COLLECTION("System.Text.StringBuilder", .inner = "m_ChunkChars m_ChunkPrevious", .count = "m_ChunkLength",
		   .mechanism = MECHANISM_STRING_BUILDER),
	COLLECTION("System.IO.MemoryStream", .inner = "_buffer", .count = "_length"),
	COLLECTION("System.Buffers.ArrayBufferWriter", .inner = "_buffer", .count = "_index"),
	COLLECTION("System.MulticastDelegate", .inner = KNOWN_DELEGATE_LIST),

	COLLECTION(COMPILER "ConditionalWeakTable", .inner = "_container", .mechanism = MECHANISM_WEAK_TABLE),
	PART(COMPILER "ConditionalWeakTable+Container", .inner = "_buckets _entries _oldKeepAlive",
	     .incidental = "_parent"),

	// Each thread has one array with its slots of all ThreadLocals, which says nothing of whose the values are.
	COLLECTION(THREADING "ThreadLocal", .inner = "_linkedSlot"),
	PART(THREADING "ThreadLocal+LinkedSlot", .inner = "_next", .incidental = "_slotArray _previous"),
	{ THREADING "ThreadLocal+LinkedSlotVolatile[]", .incidental = "[].Value" },

	COLLECTION(THREADING "TimerQueue[]", .mechanism = MECHANISM_TIMER_QUEUE),
	PART(THREADING "TimerQueue", .mechanism = MECHANISM_TIMER_QUEUE, .inner = "_shortTimers _longTimers"),
	PART(THREADING "TimerQueueTimer", .mechanism = MECHANISM_TIMER_QUEUE, .inner = "_next _prev"),
	{ THREADING "Tasks.Task+DelayPromise", .mechanism = MECHANISM_DELAY },

	COLLECTION(THREADING "CancellationTokenSource", .mechanism = MECHANISM_TOKEN_SOURCE, .inner = "_registrations"),
	COLLECTION(THREADING "CancellationTokenSource+Linked1CancellationTokenSource",
		   .mechanism = MECHANISM_LINKED_TOKEN_SOURCE, .inner = "_registrations"),
	COLLECTION(THREADING "CancellationTokenSource+Linked2CancellationTokenSource",
		   .mechanism = MECHANISM_LINKED_TOKEN_SOURCE, .inner = "_registrations"),
	COLLECTION(THREADING "CancellationTokenSource+LinkedNCancellationTokenSource",
		   .mechanism = MECHANISM_LINKED_TOKEN_SOURCE, .inner = "_registrations"),
	PART(THREADING "CancellationTokenSource+Registrations", .mechanism = MECHANISM_TOKEN_SOURCE,
	     .inner = "Callbacks FreeNodeList", .incidental = "Source"),
	PART(THREADING "CancellationTokenSource+CallbackNode", .mechanism = MECHANISM_TOKEN_SOURCE, .inner = "Next",
	     .incidental = "Registrations Prev"),

	// No pool, but it settles like one: the JIT's records on .NET 6, which grow while code warms up.
	{ COMPILER "GCHeapHash", .mechanism = MECHANISM_POOL },
	{ "System.Buffers.SharedArrayPool", .mechanism = MECHANISM_POOL, .pool = POOL_SHARED_ARRAYS },
	{ "System.Buffers.TlsOverPerCoreLockedStacksArrayPool", .mechanism = MECHANISM_POOL,
	  .pool = POOL_SHARED_ARRAYS },
	{ "System.Buffers.SharedArrayPoolThreadLocalArray[]", .pool = POOL_SHARED_ARRAYS },
	{ "System.Buffers.SharedArrayPool+ThreadLocalArray[]", .pool = POOL_SHARED_ARRAYS },
	{ "System.Buffers.TlsOverPerCoreLockedStacksArrayPool+ThreadLocalArray[]", .pool = POOL_SHARED_ARRAYS },
	{ "System.Buffers.ConfigurableArrayPool", .pool = POOL_OWN_ARRAYS },
	{ "System.Buffers.PinnedBlockMemoryPool", .mechanism = MECHANISM_POOL, .pool = POOL_KESTREL },
	{ "System.IO.Pipelines.BufferSegmentStack+SegmentAsValueType[]", .mechanism = MECHANISM_POOL },
	{ "Microsoft.AspNetCore.PinnedBlockMemoryPool", .mechanism = MECHANISM_POOL, .pool = POOL_KESTREL },
	{ "Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.Internal.SocketSenderPool",
	  .mechanism = MECHANISM_POOL },

	{ COMPILER "AsyncTaskMethodBuilder+AsyncStateMachineBox", .role = KNOWN_ASYNC_CALL },
	{ COMPILER "PoolingAsyncValueTaskMethodBuilder+StateMachineBox", .role = KNOWN_ASYNC_CALL },
	{ "System.Reflection.LoaderAllocator", .role = KNOWN_LOADER, .mechanism = MECHANISM_LOAD_CONTEXT },
	{ "System.Runtime.Loader.AssemblyLoadContext", .mechanism = MECHANISM_LOAD_CONTEXT },
	{ KNOWN_SOCKET, .mechanism = MECHANISM_SOCKET },
	{ "System.Net.Sockets.SafeSocketHandle", .mechanism = MECHANISM_SOCKET_HANDLE },
	{ THREADING "ExecutionContext", .mechanism = MECHANISM_EXECUTION_CONTEXT },
};

/** Compares "List<System.String>+Enumerator" with "List+Enumerator". */
static bool equal_without_arguments(const char *name, const char *bare)
{
	for (size_t depth = 0; *name; name++) {
		if (*name == '<')
			depth++;
		else if (*name == '>' && depth)
			depth--;
		else if (!depth && *name != *bare++)
			return false;
	}
	return !*bare;
}

static const struct known_type *find_row(const char *name)
{
	if (!known_name_is_frameworks(name))
		return NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
		if (equal_without_arguments(name, table[i].name))
			return &table[i];
	return NULL;
}

const struct known_type *known_type_of(const struct type_vec *types, const struct type *type)
{
	static const struct known_type plain = { .name = "" };
	for (;; type = &types->items[type->parent]) {
		const struct known_type *row =
			find_row(type->flags & TYPE_DELEGATE ? "System.MulticastDelegate" : type->name);
		if (row)
			return row;
		if (type->parent >= types->count)
			return &plain;
	}
}

bool known_is_inner_by_type(const struct known_type *owner, const struct known_type *target, enum type_shape shape)
{
	// An array that a node refers to is its element, not its storage.
	return owner->inner && (target->role == KNOWN_PART || (shape == SHAPE_ARRAY && !strstr(owner->name, "Node")));
}

bool known_list_has(const char *list, const char *field)
{
	size_t field_length = strlen(field);
	while (list && *list) {
		size_t length = strcspn(list, " ");
		if (length == field_length && memcmp(list, field, length) == 0)
			return true;
		list += length + (list[length] == ' ');
	}
	return false;
}

const struct field *known_list_find(const char *list, const struct type *type)
{
	VEC_FOR_EACH (field, &type->fields)
		if (known_list_has(list, field->name))
			return field;
	return NULL;
}

enum known_disposal known_disposal_of(const struct type_vec *types, const struct type *type)
{
	static const char handles[] = "System.Runtime.InteropServices.SafeHandle "
				      "System.Runtime.InteropServices.CriticalHandle";
	static const char others[] =
		"System.IO.Stream System.ComponentModel.Component " KNOWN_SOCKET " " THREADING "TimerHolder";
	if (!(type->flags & TYPE_FINALIZABLE))
		return DISPOSAL_NONE;
	for (const struct type *base = type;; base = &types->items[base->parent]) {
		if (known_list_has(handles, base->name))
			return DISPOSAL_HANDLE;
		if (known_list_has(others, base->name))
			return DISPOSAL_OBJECT;
		if (base->parent >= types->count)
			return type->flags & TYPE_FRAMEWORK ? DISPOSAL_NONE : DISPOSAL_OBJECT;
	}
}

bool known_is_box(const struct type_vec *types, const struct type *type)
{
	return type->parent < types->count &&
	       known_list_has("System.ValueType System.Enum", types->items[type->parent].name);
}

bool known_field_is_code_pointer(const struct type *type, const struct field *field)
{
	return type->flags & TYPE_DELEGATE &&
	       known_list_has(KNOWN_DELEGATE_CODE " " KNOWN_DELEGATE_STATIC_CODE, field->name);
}

bool known_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field)
{
	if (known_field_is_code_pointer(type, field) || known_sync_field_is_safe(types, type, field) ||
	    known_resource_field_is_safe(types, type, field))
		return true;
	if (field->kind != VALUE_I32)
		return false;
	// A subclass may have a field of the same name, but the library's own comes first.
	const struct known_type *known = known_type_of(types, type);
	return field == known_list_find(known->count, type) || field == known_list_find(known->count_less, type);
}

const char *known_last_type_argument(const char *type_name)
{
	const char *last = type_name;
	size_t depth = 0;
	for (const char *at = type_name; *at; at++) {
		// The compiler's own names, such as "<Run>d__3", open with a bracket but have no arguments.
		bool opens_arguments = *at == '<' && !depth && at > type_name && at[-1] != '+';
		if (opens_arguments || (*at == ',' && depth == 1))
			last = at + 1 + (at[1] == ' ');
		depth += *at == '<';
		depth -= *at == '>' && depth;
	}
	return last;
}

bool known_describe_call(const char *type_name, struct buffer *text)
{
	// A state machine is Type+<Method>d__3, or Type+<>c+<<Method>b__0_0>d for a lambda.
	const struct known_type *row = find_row(type_name);
	const char *machine = row && row->role == KNOWN_ASYNC_CALL ? known_last_type_argument(type_name) : type_name;
	const char *generated = strstr(machine, "+<");
	if (!generated || !strstr(generated, ">d") || (machine == type_name && strchr(machine, '<') < generated))
		return false;
	const char *method = generated;
	for (const char *next = method; next; next = strstr(next + 1, "+<"))
		method = next;
	method += strspn(method, "+<");
	buffer_printf(text, "%.*s.%.*s", (int)(generated - machine), machine, (int)strcspn(method, ">"), method);
	return true;
}

size_t known_closure_owner_length(const char *type_name)
{
	const char *generated = strstr(type_name, "+<>c__DisplayClass");
	if (!generated || strchr(type_name, '<') < generated || strpbrk(generated + 1, "+["))
		return 0;
	return (size_t)(generated - type_name);
}

bool known_describe_variable(const char *type_name, const char *field, struct buffer *text)
{
	// A parameter keeps its name, a local becomes <name>5__2, and the compiler's own start with <>.
	const char *prefix = "StateMachine.";
	if (starts_with(field, prefix))
		field += strlen(prefix);
	else if (find_row(type_name))
		return false;
	field += *field == '<';
	int length = (int)strcspn(field, ">");
	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (!length || strcmp(field, "this") == 0 || !known_describe_call(type_name, &method))
		return false;
	buffer_printf(text, "local %.*s in %s", length, field, buffer_text(&method));
	return true;
}
