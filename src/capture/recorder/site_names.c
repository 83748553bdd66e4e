#include "capture/recorder/site_names.h"

#include "base/clock.h"
#include "base/file_name.h"
#include "capture/aot_names.h"
#include "clr/code_names.h"
#include "clr/runtime.h"
#include "formats/stack_lines.h"
#include "process/bundle.h"
#include "symbols/native.h"

#define NOT_YET (UINT32_MAX - 1)
// Above what the agent's tables hold.
#define MOST_ITEMS ((size_t)1 << 23)
#define MAPPINGS_LIFE (10 * SECOND)
#define MOST_DAC_FAILURES 5
#define UNKNOWN_TYPE "(unknown type)"

_Static_assert((int)ACCOUNT_MALLOC == AGENT_MALLOC && (int)ACCOUNT_MMAP == AGENT_MMAP, "accounts have one numbering");

/** An address is several frames where calls were inlined, and none if it is the runtime's glue. */
struct named_address {
	uint64_t address;
	uint32_t first, count;   // in `frames`, innermost first
	const char *other_lines; // as in symbols/other_lines.h, or NULL
	bool is_native, is_in_runtime;
};
DEFINE_VEC(named_address_vec, struct named_address);

struct named_node {
	struct agent_node node;
	uint32_t stack; // or NOT_YET
	bool has_managed;
	const char *other_lines; // of its stack's innermost frame
};
DEFINE_VEC(named_node_vec, struct named_node);

struct named_site {
	struct agent_site site;
	const char *type;
	uint32_t number; // or NOT_YET
};
DEFINE_VEC(named_site_vec, struct named_site);

struct site_names {
	struct process *process;
	const struct capture_options *options;
	struct activity *activity;
	struct symbols *symbols;
	struct native_symbols *native_symbols;
	int64_t mappings_read_at;
	enum runtime_form runtime_form; // as of then
	bool runs_host;                 // the same: the program is the SDK's launcher, and not the user's code
	struct code_names *code_names;
	unsigned dac_failures;
	uint32_t code_generation;

	struct named_address_vec addresses;
	struct u32_vec frames;
	struct named_node_vec nodes;
	struct named_site_vec sites;
	struct map type_ids; // by method table: a string of the activity
	size_t native_done, managed_done, sites_done;
};

struct site_names *site_names_create(struct process *process, const struct capture_options *options,
				     struct activity *activity)
{
	struct site_names *names = xcalloc(1, sizeof(*names));
	names->process = process;
	names->options = options;
	names->activity = activity;
	names->symbols = symbols_create(process_open_file, process, options->symbols);
	names->native_symbols = native_symbols_create(process_open_file, process, options->symbols);
	return names;
}

void site_names_destroy(struct site_names *names)
{
	if (!names)
		return;
	code_names_destroy(names->code_names);
	native_symbols_destroy(names->native_symbols);
	symbols_destroy(names->symbols);
	named_address_vec_deinit(&names->addresses);
	u32_vec_deinit(&names->frames);
	named_node_vec_deinit(&names->nodes);
	named_site_vec_deinit(&names->sites);
	map_deinit(&names->type_ids);
	free(names);
}

bool site_names_add_frame(struct site_names *names, struct agent_frame frame)
{
	named_address_vec_push(&names->addresses,
			       (struct named_address){ .address = frame.address, .is_native = frame.is_native });
	return names->addresses.count < MOST_ITEMS;
}

bool site_names_add_node(struct site_names *names, struct agent_node node)
{
	size_t number = names->nodes.count;
	struct named_node named = { node, number == AGENT_NODE_ROOT ? STACK_NONE : NOT_YET, false, NULL };
	if (number == AGENT_NODE_TRUNCATED)
		named.stack = activity_add_named_frame(names->activity, STACK_NONE, FRAME_TRUNCATED);
	if (named.stack == NOT_YET &&
	    (node.caller >= number || (node.frame & ~AGENT_FRAME_UNLISTED) >= names->addresses.count))
		return false;
	named_node_vec_push(&names->nodes, named);
	return number < MOST_ITEMS;
}

bool site_names_add_site(struct site_names *names, struct agent_site site)
{
	if (site.node >= names->nodes.count || site.account >= AGENT_ACCOUNT_COUNT)
		return false;
	named_site_vec_push(&names->sites, (struct named_site){ site, "", NOT_YET });
	return names->sites.count < MOST_ITEMS;
}

uint32_t site_names_count(const struct site_names *names)
{
	return (uint32_t)names->sites.count;
}

enum account site_names_account(const struct site_names *names, uint32_t site)
{
	return (enum account)names->sites.items[site].site.account;
}

static void add_frame(struct site_names *names, struct named_address *address, struct frame frame)
{
	if (!frame.function)
		frame.function = FRAME_UNRESOLVED;
	if (!address->count++)
		address->first = (uint32_t)names->frames.count;
	u32_vec_push(&names->frames, profile_add_frame(names->activity->stacks, &frame, ""));
}

static void add_unresolved(struct site_names *names, struct named_address *address)
{
	add_frame(names, address, (struct frame){ .assembly = "", .in_framework = true });
}

static void name_native(struct site_names *names, struct named_address *address)
{
	AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
	uint64_t call = address->address - 1;
	const struct mapping *mapping = mappings_at(&names->process->mappings, call);
	if (!mapping || *mapping->path != '/') {
		add_unresolved(names, address);
		return;
	}
	bool is_program = mapping->path == names->process->mappings.program;
	bool is_host = is_program && names->runs_host;
	enum runtime_form form = is_program ? names->runtime_form : RUNTIME_ABSENT;
	const struct native_place place = { mapping->path, mapping->inode, call - mapping->start + mapping->offset,
					    is_host || strstr(mapping->path, "/libheapwhy-") };
	native_symbols_find(names->native_symbols, &place, &frames);
	address->is_in_runtime = form == RUNTIME_IN_PROGRAM || strcmp(path_file_name(mapping->path), RUNTIME_FILE) == 0;
	VEC_FOR_EACH (frame, &frames) {
		// The analysis knows the runtime's code by its library, also where that is linked into the program.
		const char *aot_symbol = form == RUNTIME_NATIVE_AOT && frame->function ? frame->function : "";
		bool is_runtimes = form == RUNTIME_IN_PROGRAM || aot_is_gc_symbol(aot_symbol);
		frame->assembly = is_runtimes ? RUNTIME_FILE : frame->assembly;
		frame->in_framework |= is_runtimes || is_host || aot_is_framework_symbol(aot_symbol);
		add_frame(names, address, *frame);
	}
}

/** A process that has just died shows no mappings, and those from before are then the best there are. */
static void refresh_mappings(struct site_names *names)
{
	struct mappings before = names->process->mappings;
	names->process->mappings = (struct mappings){ 0 };
	names->mappings_read_at = clock_now();
	if (error_discard(process_refresh_mappings(names->process)) || !names->process->mappings.list.count) {
		mappings_deinit(&names->process->mappings);
		names->process->mappings = before;
	} else {
		mappings_deinit(&before);
		names->runtime_form = runtime_form_of(names->process) ?: names->runtime_form;
		AUTO(drop_fd) int program = process_open_program(names->process);
		names->runs_host = program < 0 ? names->runs_host : bundle_is_host(program);
	}
}

uint32_t site_names_resolve_native(struct site_names *names)
{
	for (bool is_fresh = false; names->native_done < names->addresses.count; names->native_done++) {
		struct named_address *address = &names->addresses.items[names->native_done];
		if (!address->is_native)
			continue;
		if (!is_fresh)
			refresh_mappings(names);
		is_fresh = true;
		name_native(names, address);
	}
	return (uint32_t)names->native_done;
}

static bool has_jit(const struct site_names *names)
{
	return names->runtime_form == RUNTIME_LIBRARY || names->runtime_form == RUNTIME_IN_PROGRAM;
}

static struct error *ask_runtime(struct site_names *names, bool was_unloaded, const struct u64_vec *addresses,
				 struct frame *frames, const char **other_lines, const struct u64_vec *tables,
				 const char **types)
{
	// Reading them takes milliseconds. An old map only makes us read more pages from the process.
	if (!names->code_names || was_unloaded || clock_now() - names->mappings_read_at > MAPPINGS_LIFE)
		refresh_mappings(names);
	if (!has_jit(names))
		return NULL;
	if (!names->code_names)
		TRY(code_names_create(names->process, names->options->dac, names->symbols, &names->code_names));
	TRY(code_names_refresh(names->code_names, was_unloaded));
	TRY(code_names_find_methods(names->code_names, addresses, frames, other_lines));
	return code_names_find_types(names->code_names, tables, types);
}

static void list_questions(struct site_names *names, struct u64_vec *addresses, struct u64_vec *tables)
{
	for (size_t i = names->managed_done; i < names->addresses.count; i++)
		if (!names->addresses.items[i].is_native && names->addresses.items[i].address)
			u64_vec_push(addresses, names->addresses.items[i].address);
	AUTO(map_deinit) struct map asked = { 0 };
	for (size_t i = names->sites_done; i < names->sites.count; i++) {
		uint64_t table = names->sites.items[i].site.type;
		if (table && map_get(&names->type_ids, table) == MAP_ABSENT && map_add(&asked, table))
			u64_vec_push(tables, table);
	}
}

static void take_answers(struct site_names *names, const struct frame *frame, const char *const *other_lines,
			 const struct u64_vec *tables, const char *const *types)
{
	struct string_pool *strings = &names->activity->stacks->strings;
	for (; names->managed_done < names->addresses.count; names->managed_done++) {
		struct named_address *address = &names->addresses.items[names->managed_done];
		if (address->is_native)
			continue;
		if (!address->address || !frame->function)
			add_unresolved(names, address);
		else if (!strstr(frame->function, "IL_STUB_"))
			add_frame(names, address, *frame);
		if (!address->address)
			continue;
		address->other_lines = *other_lines++;
		frame++;
	}
	for (size_t i = 0; i < tables->count; i++)
		if (types[i])
			map_put(&names->type_ids, tables->items[i],
				string_pool_id(strings, types[i], strlen(types[i])));
	for (; names->sites_done < names->sites.count; names->sites_done++) {
		struct named_site *site = &names->sites.items[names->sites_done];
		uint32_t id = map_get(&names->type_ids, site->site.type);
		if (site->site.account == AGENT_MANAGED)
			site->type = id == MAP_ABSENT ? UNKNOWN_TYPE : strings->strings.items[id];
	}
}

static bool lacks_a_name(const struct site_names *names, const struct frame *frames, size_t frame_count,
			 const char *const *types, size_t type_count)
{
	bool lacks = false;
	for (size_t i = 0; i < frame_count; i++)
		lacks |= has_jit(names) && !frames[i].function;
	for (size_t i = 0; i < type_count; i++)
		lacks |= !types[i];
	return lacks;
}

void site_names_resolve(struct site_names *names, uint32_t code_generation)
{
	site_names_resolve_native(names);
	AUTO(u64_vec_deinit) struct u64_vec addresses = { 0 };
	AUTO(u64_vec_deinit) struct u64_vec tables = { 0 };
	bool was_unloaded = code_generation != names->code_generation;
	if (was_unloaded)
		map_deinit(&names->type_ids);
	list_questions(names, &addresses, &tables);
	AUTO(drop_memory) struct frame *frames = xcalloc(addresses.count + 1, sizeof(*frames));
	AUTO(drop_memory) const char **other_lines = xcalloc(addresses.count + 1, sizeof(*other_lines));
	AUTO(drop_memory) const char **types = xcalloc(tables.count + 1, sizeof(*types));
	AUTO(drop_error) struct error *error = NULL;
	if ((addresses.count || tables.count) && names->dac_failures < MOST_DAC_FAILURES) {
		error = ask_runtime(names, was_unloaded, &addresses, frames, other_lines, &tables, types);
		names->code_generation = code_generation;
		names->dac_failures = error ? names->dac_failures + 1 : 0;
	}
	take_answers(names, frames, other_lines, &tables, types);
	if (lacks_a_name(names, frames, addresses.count, types, tables.count) && process_has_exited(names->process))
		activity_warn(names->activity,
			      "some methods and types have no name: the process ended before they were read");
	else if (error && !process_has_exited(names->process))
		activity_warn(names->activity, "some methods and types have no name: %s", error->message);
	if (error)
		code_names_destroy(TAKE(names->code_names));
	VEC_FOR_EACH (warning, symbols_warnings(names->symbols))
		activity_warn(names->activity, "%s", *warning);
	VEC_FOR_EACH (warning, native_symbols_warnings(names->native_symbols))
		activity_warn(names->activity, "%s", *warning);
}

static const struct named_address *address_of(const struct site_names *names, const struct named_node *node)
{
	return &names->addresses.items[node->node.frame & ~AGENT_FRAME_UNLISTED];
}

/** The stack of @node, from its caller's. */
static void extend_stack(struct site_names *names, struct named_node *node)
{
	struct profile *profile = names->activity->stacks;
	const struct named_node *caller = &names->nodes.items[node->node.caller];
	const struct named_address *address = address_of(names, node);
	bool has_frame = node->node.caller > AGENT_NODE_TRUNCATED;
	bool is_managed = !address->is_native && address->address;
	node->has_managed = caller->has_managed || is_managed;
	node->stack = caller->stack;
	node->other_lines = caller->other_lines;
	// How the runtime came to call Main or a thread's method is the same every time.
	if (is_managed && !caller->has_managed && has_frame && address_of(names, caller)->is_in_runtime)
		node->stack = STACK_NONE;
	for (uint32_t i = address->count; i--;) {
		uint32_t frame = names->frames.items[address->first + i];
		const struct profile_frame *inner = &profile->frames.items[frame];
		if (node->stack != STACK_NONE && profile_innermost(profile, node->stack)->function == inner->function) {
			// A method that was replaced while it ran is on the stack twice, and nameless frames say no
			// more for being many.
			if (has_frame && caller->node.frame & AGENT_FRAME_UNLISTED) {
				node->stack = profile->stacks.items[node->stack].caller;
				node->other_lines = NULL;
			} else if (strcmp(inner->place.function, FRAME_UNRESOLVED) == 0) {
				continue;
			}
		}
		node->stack = stack_with_callee(profile, node->stack, node->other_lines, frame);
		node->other_lines = address->other_lines;
	}
}

uint32_t site_names_find(struct site_names *names, uint32_t site)
{
	struct named_site *named = &names->sites.items[site];
	if (named->number != NOT_YET)
		return named->number;
	AUTO(u32_vec_deinit) struct u32_vec line = { 0 };
	struct named_node *nodes = names->nodes.items;
	for (uint32_t at = named->site.node; nodes[at].stack == NOT_YET; at = nodes[at].node.caller)
		u32_vec_push(&line, at);
	while (line.count)
		extend_stack(names, &nodes[line.items[--line.count]]);
	const struct named_node *node = &nodes[named->site.node];
	uint32_t stack = stack_at_allocation(names->activity->stacks, node->stack, node->other_lines, named->type);
	if (stack == STACK_NONE)
		stack = activity_add_named_frame(names->activity, STACK_NONE,
						 site < AGENT_ACCOUNT_COUNT ? FRAME_UNTRACKED : FRAME_UNRESOLVED);
	named->number = activity_add_site(names->activity, site_names_account(names, site), stack, named->type);
	return named->number;
}
