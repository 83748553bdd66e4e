// The trace is read three times, so that nothing is held but the graph: to find the walk, for its objects, and for the
// references, which can be resolved only once all objects are known.
#include "formats/heap_walk.h"

#include "eventpipe/nettrace_fields.h"
#include "formats/gc_events.h"
#include "formats/heap_walk_types.h"
#include "formats/trace_events.h"

enum {
	ROOT_ON_STACK,
	ROOT_IN_FINALIZER_QUEUE,
	ROOT_IN_HANDLE,
	ROOT_IN_SIZED_HANDLE = 4,
};
#define ROOT_FLAG_PINNING 1
#define ROOT_FLAG_WEAK 2
#define ROOT_FLAG_REF_COUNTED 8
#define STATIC_FLAG_PER_THREAD 1

/** What the first reading keeps of an event. */
struct milestone {
	int64_t ticks;
	uint64_t offset;
	uint64_t lost; // before it
	enum heap_event kind;
	uint32_t number; // of the GC, or of the event among those of its kind
	uint32_t count;  // of its entries
};
DEFINE_VEC(milestone_vec, struct milestone);

struct walk {
	const struct heap_walk_input *input;
	struct nettrace_summary trace;
	struct milestone_vec milestones;
	struct walk_types types;
	int64_t start, end; // the ticks of its GC
	uint64_t node_count, edge_count;
	bool has_later_walk;

	struct bare_heap heap;
	uint32_t nodes_read, edges_read;
	uint32_t near; // see bare_heap_find()
};

static void walk_deinit(struct walk *walk)
{
	milestone_vec_deinit(&walk->milestones);
	walk_types_deinit(&walk->types);
	bare_heap_deinit(&walk->heap);
}

void heap_walk_tag(void *context, struct nettrace_kind *kind)
{
	static const struct {
		const char *provider;
		uint32_t id;
		enum heap_event tag;
	} rows[] = {
		{ PROVIDER_RUNTIME, GC_EVENT_START, HEAP_EVENT_GC_START },
		{ PROVIDER_RUNTIME, GC_EVENT_END, HEAP_EVENT_GC_END },
		{ PROVIDER_RUNTIME, GC_EVENT_TYPES, HEAP_EVENT_TYPES },
		{ PROVIDER_RUNTIME, GC_EVENT_ROOTS, HEAP_EVENT_ROOTS },
		{ PROVIDER_RUNTIME, GC_EVENT_DEPENDENTS, HEAP_EVENT_DEPENDENTS },
		{ PROVIDER_RUNTIME, GC_EVENT_NODES, HEAP_EVENT_NODES },
		{ PROVIDER_RUNTIME, GC_EVENT_EDGES, HEAP_EVENT_EDGES },
		{ PROVIDER_RUNTIME, GC_EVENT_STATICS, HEAP_EVENT_STATICS },
		{ PROVIDER_RUNTIME, RUNTIME_MODULE_LOAD, HEAP_EVENT_MODULE },
		{ PROVIDER_RUNDOWN, RUNDOWN_MODULE_AT_START, HEAP_EVENT_MODULE },
		{ PROVIDER_RUNDOWN, RUNDOWN_MODULE_AT_END, HEAP_EVENT_MODULE },
	};
	(void)context;
	kind->tag = HEAP_EVENT_OTHER;
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
		if (kind->id == rows[i].id && strcmp(kind->provider, rows[i].provider) == 0)
			kind->tag = rows[i].tag;
}

static struct error *check_payload(const struct walk *walk, const struct nettrace_event *event, const struct reader *r)
{
	if (!r->failed)
		return NULL;
	return error_hint(error_corrupt("reading %s: a heap event makes no sense at byte %ju", walk->input->name,
					(uintmax_t)(event->offset + r->pos)),
			  "Copy or collect the trace again.");
}

/** Reads the start of a numbered event, and gives how many entries follow. */
static uint32_t read_bulk_header(const struct nettrace_event *event, struct reader *r, uint32_t *number)
{
	size_t pointer = event->trace->pointer_size;
	const size_t entry_sizes[] = {
		[HEAP_EVENT_NODES] = pointer + 24,
		[HEAP_EVENT_EDGES] = pointer + 4,
		[HEAP_EVENT_ROOTS] = 2 * pointer + 5,
		[HEAP_EVENT_DEPENDENTS] = 3 * pointer,
	};
	*number = reader_u32(r);
	uint32_t count = reader_u32(r);
	reader_u16(r); // the runtime's instance
	return (uint32_t)reader_checked_count(r, count, entry_sizes[event->kind->tag]);
}

static bool is_numbered(enum heap_event kind)
{
	return kind >= HEAP_EVENT_NODES && kind <= HEAP_EVENT_DEPENDENTS;
}

static struct error *survey(void *context, const struct nettrace_event *event)
{
	struct walk *walk = context;
	struct reader r = nettrace_payload(event);
	struct milestone milestone = { event->ticks, event->offset, event->trace->lost, .kind = event->kind->tag };
	bool is_kept = is_numbered(milestone.kind);
	if (is_kept) {
		milestone.count = read_bulk_header(event, &r, &milestone.number);
	} else if (milestone.kind == HEAP_EVENT_GC_START || milestone.kind == HEAP_EVENT_GC_END) {
		struct reader start = r;
		milestone.number = reader_u32(&r);
		is_kept = milestone.kind == HEAP_EVENT_GC_END || gc_read_start(&start).type != GC_BACKGROUND;
	} else if (milestone.kind == HEAP_EVENT_TYPES) {
		walk_types_read_types(&walk->types, &r);
	} else if (milestone.kind == HEAP_EVENT_MODULE) {
		walk_types_read_module(&walk->types, &r);
	}
	if (is_kept)
		milestone_vec_push(&walk->milestones, milestone);
	return check_payload(walk, event, &r);
}

static struct error *read_trace(struct walk *walk, struct error *(*take)(void *, const struct nettrace_event *))
{
	const struct nettrace_sink sink = { .context = walk, .kind = heap_walk_tag, .event = take };
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create(walk->input->name, &sink);
	TRY(nettrace_read_file(trace, walk->input->fd));
	walk->trace = *nettrace_summary(trace);
	return NULL;
}

static int compare_milestones(const void *left, const void *right)
{
	const struct milestone *a = left, *b = right;
	return a->ticks != b->ticks ? COMPARE(a->ticks, b->ticks) : COMPARE(a->offset, b->offset);
}

static struct error *incomplete(const struct walk *walk, const char *reason)
{
	if (!walk->trace.complete && !walk->trace.lost && !walk->input->loss_hint)
		return error_hint(
			error_corrupt("the heap walk in %s is incomplete: the trace is cut off after byte %ju",
				      walk->input->name, (uintmax_t)walk->trace.bytes),
			"Copy or collect it again. A part of a heap walk would give wrong sizes.");
	AUTO(drop_memory)
	char *loss = xasprintf("%ju %s lost", (uintmax_t)walk->trace.lost,
			       walk->trace.lost == 1 ? "event was" : "events were");
	return error_hint(error_corrupt("the heap walk in %s is incomplete: %s", walk->input->name,
					walk->trace.lost ? loss : reason),
			  "%s",
			  walk->input->loss_hint
				  ?: "Collect it again with a larger --buffersize, or use `heapwhy snapshot`.");
}

static struct error *no_walk(const struct walk *walk)
{
	if (walk->input->loss_hint)
		return incomplete(walk, "the runtime sent no objects");
	return error_hint(
		error_unsupported("%s is a trace of events, and holds no heap snapshot", walk->input->name),
		"`heapwhy events` shows what it holds and `heapwhy stacks` any samples, with --wall also where "
		"threads wait. `heapwhy snapshot` takes a snapshot.");
}

/** Chooses the first GC that has objects. Gives the milestones of its start and its end, or NULL for those. */
static void find_gc(struct walk *walk, const struct milestone **start, const struct milestone **end)
{
	bool has_nodes = false;
	VEC_FOR_EACH (milestone, &walk->milestones) {
		has_nodes |= milestone->kind == HEAP_EVENT_NODES;
		if (milestone->kind == HEAP_EVENT_GC_START && !has_nodes)
			*start = milestone;
		if (milestone->kind == HEAP_EVENT_GC_END && *start && milestone->number == (*start)->number) {
			*end = has_nodes ? milestone : NULL;
			if (has_nodes)
				return;
			*start = NULL;
		}
	}
}

static struct error *find_walk(struct walk *walk)
{
	const struct milestone *start = NULL, *end = NULL;
	bool has_objects = false;
	VEC_FOR_EACH (milestone, &walk->milestones)
		has_objects |= is_numbered(milestone->kind);
	if (!has_objects)
		return no_walk(walk);
	milestone_vec_sort(&walk->milestones, compare_milestones);
	find_gc(walk, &start, &end);
	if (!start || !end)
		return incomplete(walk, start ? "its GC does not end" : "its GC does not begin");
	walk->start = start->ticks;
	walk->end = end->ticks;

	// Loss at the end of the walk may show only later, but what is lost of a later walk does not matter.
	uint64_t lost = walk->trace.lost;
	uint32_t next_number[HEAP_EVENT_STATICS] = { 0 };
	VEC_FOR_EACH (milestone, &walk->milestones) {
		if (!is_numbered(milestone->kind) || milestone->ticks < walk->start)
			continue;
		if (milestone->ticks > walk->end) {
			walk->has_later_walk = true;
			lost = MAX(milestone->lost, end->lost);
			break;
		}
		if (milestone->number != next_number[milestone->kind]++)
			return incomplete(walk, "its events are not numbered in order");
		walk->node_count += milestone->kind == HEAP_EVENT_NODES ? milestone->count : 0;
		walk->edge_count += milestone->kind == HEAP_EVENT_EDGES ? milestone->count : 0;
	}
	return lost ? incomplete(walk, "") : NULL;
}

static bool is_in_walk(const struct walk *walk, const struct nettrace_event *event)
{
	return event->ticks >= walk->start && event->ticks <= walk->end;
}

static struct error *take_nodes(void *context, const struct nettrace_event *event)
{
	struct walk *walk = context;
	if (event->kind->tag != HEAP_EVENT_NODES || !is_in_walk(walk, event))
		return NULL;
	struct bare_heap *heap = &walk->heap;
	struct reader r = nettrace_payload(event);
	uint32_t number = 0, unit = event->trace->pointer_size;
	uint32_t count = read_bulk_header(event, &r, &number);
	r.failed |= count > heap->count - walk->nodes_read;
	for (; count && !r.failed; count--) {
		uint32_t entry = walk->nodes_read++;
		heap->address[entry] = nettrace_read_pointer(event, &r);
		uint64_t size = reader_u64(&r);
		r.failed |= size / unit >= UINT32_MAX;
		heap->length[entry] = (uint32_t)((size + unit - 1) / unit);
		heap->type[entry] = walk_types_index(&walk->types, reader_u64(&r), unit, heap);
		uint64_t degree = reader_u64(&r);
		if (degree > walk->edge_count - heap->edge_start[entry])
			return incomplete(walk, "references are missing");
		heap->edge_start[entry + 1] = heap->edge_start[entry] + (uint32_t)degree;
	}
	return check_payload(walk, event, &r);
}

static uint32_t read_object(struct walk *walk, const struct nettrace_event *event, struct reader *r)
{
	return bare_heap_find(&walk->heap, nettrace_read_pointer(event, r), &walk->near);
}

static void read_edge(struct walk *walk, const struct nettrace_event *event, struct reader *r)
{
	uint32_t target = read_object(walk, event, r);
	reader_u32(r); // the field, which is always 0
	r->failed |= walk->edges_read == walk->edge_count;
	if (r->failed)
		return;
	walk->heap.edge_target[walk->edges_read++] = target;
	walk->heap.snapshot->dangling_references += target == NODE_NONE;
}

static void read_root(struct walk *walk, const struct nettrace_event *event, struct reader *r)
{
	struct bare_heap *heap = &walk->heap;
	uint32_t entry = read_object(walk, event, r);
	unsigned kind = reader_u8(r);
	uint32_t flags = reader_u32(r);
	nettrace_read_pointer(event, r);
	const char *handle = flags & ROOT_FLAG_REF_COUNTED ? "ref-counted handle"
			     : flags & ROOT_FLAG_PINNING   ? "pinned handle"
							   : "strong handle";
	if (flags & ROOT_FLAG_WEAK)
		return;
	if (kind == ROOT_ON_STACK)
		bare_heap_add_root(heap, entry, ROOT_LOCAL, "local variable", true);
	else if (kind == ROOT_IN_FINALIZER_QUEUE)
		bare_heap_add_root(heap, entry, ROOT_FINALIZATION_QUEUE, "finalization queue", true);
	else if (kind == ROOT_IN_HANDLE || kind == ROOT_IN_SIZED_HANDLE)
		bare_heap_add_root(heap, entry, ROOT_HANDLE, kind == ROOT_IN_HANDLE ? handle : "sized-ref handle",
				   true);
	else
		bare_heap_add_root(heap, entry, ROOT_RUNTIME, "runtime data", true);
}

static void read_dependent(struct walk *walk, const struct nettrace_event *event, struct reader *r)
{
	uint64_t key = read_object(walk, event, r);
	uint32_t value = read_object(walk, event, r);
	nettrace_read_pointer(event, r); // the handle
	if (key != NODE_NONE && value != NODE_NONE)
		u64_vec_push(&walk->heap.dependents, key << 32 | value);
}

static void read_statics(struct walk *walk, struct reader *r)
{
	AUTO(buffer_deinit) struct buffer field = { 0 };
	uint32_t count = reader_u32(r);
	reader_bytes(r, 10); // the domain, and the runtime's instance
	for (; count && !r->failed; count--) {
		reader_u64(r); // the root's id
		uint32_t entry = bare_heap_find(&walk->heap, reader_u64(r), &walk->near);
		reader_u64(r); // the type of the value, not of the class
		enum root_kind kind = reader_u32(r) & STATIC_FLAG_PER_THREAD ? ROOT_THREAD_STATIC : ROOT_STATIC;
		field.size = 0;
		nettrace_read_string(r, &field);
		bare_heap_add_static(&walk->heap, entry, kind, buffer_text(&field));
	}
}

static struct error *take_references(void *context, const struct nettrace_event *event)
{
	struct walk *walk = context;
	enum heap_event kind = event->kind->tag;
	struct reader r = nettrace_payload(event);
	if (!is_in_walk(walk, event) || kind == HEAP_EVENT_NODES)
		return NULL;
	if (kind == HEAP_EVENT_STATICS)
		read_statics(walk, &r);
	uint32_t number = 0;
	for (uint32_t left = is_numbered(kind) ? read_bulk_header(event, &r, &number) : 0; left && !r.failed; left--) {
		if (kind == HEAP_EVENT_EDGES)
			read_edge(walk, event, &r);
		else if (kind == HEAP_EVENT_ROOTS)
			read_root(walk, event, &r);
		else
			read_dependent(walk, event, &r);
	}
	return check_payload(walk, event, &r);
}

static void add_facts(struct walk *walk)
{
	const struct heap_walk_input *input = walk->input;
	struct snapshot *snapshot = walk->heap.snapshot;
	int64_t start = nettrace_time(&walk->trace, walk->start);
	snapshot->mode = SNAPSHOT_EVENTS;
	snapshot->process.pid = walk->trace.pid;
	if (input->process) {
		snapshot->process = *input->process;
		snapshot->process.name = string_pool_add(&snapshot->strings, input->process->name);
		snapshot->process.runtime = string_pool_add(&snapshot->strings, input->process->runtime);
	}
	if (__builtin_add_overflow(walk->trace.started_at, start, &snapshot->taken_at) || snapshot->taken_at < 0)
		snapshot->taken_at = 0;
	if (__builtin_sub_overflow(nettrace_time(&walk->trace, walk->end), start, &snapshot->pause))
		snapshot->pause = 0;
	snapshot->total_pause = snapshot->pause;
	snapshot->stop_count = 1;
	snapshot->resident_bytes = input->resident_bytes;
	snapshot->limit_bytes = input->limit_bytes;
	if (walk->types.unnamed)
		snapshot_warn(snapshot, "the trace does not name %u of the types", walk->types.unnamed);
	if (snapshot->dangling_references)
		snapshot_warn(snapshot, "%ju references lead to objects that the heap walk left out",
			      (uintmax_t)snapshot->dangling_references);
	if (walk->has_later_walk && !input->loss_hint)
		snapshot_warn(snapshot, "the trace holds more than one heap walk, and this is the first");
}

struct error *heap_walk_send(const struct heap_walk_input *input, struct block_sink *sink, struct snapshot **ret)
{
	AUTO(walk_deinit) struct walk walk = { .input = input, .types.input = input };
	struct bare_heap *heap = &walk.heap;
	TRY(read_trace(&walk, survey));
	TRY(find_walk(&walk));
	TRY(bare_heap_init(heap, walk.node_count, walk.edge_count));
	heap->all_live = true;
	TRY(read_trace(&walk, take_nodes));
	if (walk.nodes_read != heap->count || heap->edge_start[heap->count] != walk.edge_count)
		return incomplete(&walk, "objects are missing");
	TRY(bare_heap_sort(heap));
	TRY(read_trace(&walk, take_references));
	add_facts(&walk);
	return bare_heap_send(heap, sink, ret);
}
