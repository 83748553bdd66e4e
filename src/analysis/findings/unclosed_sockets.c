// Sockets that were dropped while open, and HTTP responses that keep their connections. A GC closes the dropped ones,
// so that their number may rise and fall and never look like a leak. See sockets.c for those that do.
#include "analysis/findings/counting.h"
#include "analysis/stack_vote.h"

#define KIND "sockets"
#define KIND_OF_SENDER "http-sender" // only passes a stack from inspect() to conclude()
#define NEIGHBOURS 128
#define FEWEST_VOTES 4
#define HTTP_CLIENT "System.Net.Http.HttpClient."

enum {
	NOTE_ABANDONED,
	NOTE_ABANDONED_RESPONSES,
	NOTE_RESPONSES,
};

static struct error *measure(struct inspection *inspection, uint64_t notes[INSPECTOR_NOTES])
{
	const struct snapshot *snapshot = inspection->snapshot;
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(snapshot);
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		enum resource_kind kind = kinds[snapshot->graph.type[node]];
		if ((kind != RESOURCE_SOCKET && kind != RESOURCE_RESPONSE) ||
		    !known_resource_is_open(snapshot, node, kind))
			continue;
		notes[NOTE_RESPONSES] += kind == RESOURCE_RESPONSE;
		notes[kind == RESOURCE_SOCKET ? NOTE_ABANDONED : NOTE_ABANDONED_RESPONSES] +=
			object_is_abandoned(inspection, node);
	}
	return NULL;
}

/** The type of the first async call of the user's that was allocated after @request, or TYPE_NONE. */
static uint32_t find_call_after(const struct inspection *inspection, const bool *is_users_call, uint32_t request)
{
	const struct graph *graph = &inspection->snapshot->graph;
	for (uint32_t node = request; node < graph->node_count && node - request < NEIGHBOURS; node++)
		if (is_users_call[graph->type[node]])
			return graph->type[node];
	return TYPE_NONE;
}

static void report_sender(struct inspection *inspection, const struct type *call)
{
	AUTO(buffer_deinit) struct buffer method = { 0 };
	known_describe_call(call->name, &method);
	struct frame frame = { .function = buffer_text(&method), .assembly = "" };
	const char *machine = known_last_type_argument(call->name);
	unsigned awaits = 0;
	VEC_FOR_EACH (site, &inspection->snapshot->threads.await_sites) {
		size_t length = strlen(site->state_machine);
		if (strncmp(machine, site->state_machine, length) == 0 && strcmp(machine + length, ">") == 0)
			frame = awaits++ ? (struct frame){ .function = frame.function, .assembly = "" } : site->frame;
	}
	inspection_report(inspection, KIND_OF_SENDER, CLASS_SUSPECT, 0)->stack =
		inspection_make_stack(inspection, &frame, 1);
}

/**
 * Few requests are sampled, and samples do not tell which calls dispose theirs. But an async method moves to the heap
 * when it first waits, which puts it right after its request. Both stay there, dead, until the next GC.
 */
static struct error *inspect(struct inspection *inspection)
{
	const struct snapshot *snapshot = inspection->snapshot;
	const struct type_vec *types = &snapshot->types;
	if (inspection_notes(inspection, inspection->history->count - 1)[NOTE_RESPONSES] < FEWEST_VOTES)
		return NULL;
	AUTO(drop_memory) uint8_t *kinds = known_resource_kinds(snapshot);
	AUTO(drop_memory) bool *is_users_call = xcalloc(types->count + 1, sizeof(*is_users_call));
	AUTO(drop_memory) uint32_t *votes = xcalloc(types->count + 1, sizeof(*votes));
	for (size_t i = 0; i < types->count; i++)
		is_users_call[i] = known_type_of(types, &types->items[i])->role == KNOWN_ASYNC_CALL &&
				   !known_name_is_frameworks(known_last_type_argument(types->items[i].name));
	uint32_t best = 0, total = 0;
	for (uint32_t node = 0; node < snapshot->graph.node_count; node++) {
		if (kinds[snapshot->graph.type[node]] != RESOURCE_RESPONSE_MESSAGE)
			continue;
		uint32_t request = known_request_of_open(snapshot, node);
		uint32_t call = request == NODE_NONE ? TYPE_NONE : find_call_after(inspection, is_users_call, request);
		total += call != TYPE_NONE;
		if (call != TYPE_NONE && ++votes[call] > votes[best])
			best = call;
	}
	if (votes[best] >= FEWEST_VOTES && 2 * votes[best] > total)
		report_sender(inspection, &types->items[best]);
	return NULL;
}

static uint64_t sum_of(const struct inspection *inspection, unsigned note)
{
	uint64_t sum = 0;
	for (unsigned i = 0; i < inspection->history->count; i++)
		sum += inspection_notes(inspection, i)[note];
	return sum;
}

static struct finding *report(struct inspection *inspection)
{
	struct count_series abandoned = counting_get_note(inspection, NOTE_ABANDONED);
	// Snapshots may fall on ever higher teeth of a saw. A recorder's readings would have shown real growth.
	bool grows = !inspection->sites && series_grows(inspection, &abandoned);
	if (!counting_can_compare(inspection, NEED_VALUES) || (!grows && !series_keeps_refilling(&abandoned)))
		return NULL;
	struct finding *finding = grows ? counting_report(inspection, KIND, "sockets", &abandoned)
					: inspection_report(inspection, KIND, CLASS_CAUSE, 0);
	if (!grows)
		counting_add_peak(inspection, finding, &abandoned);
	finding->title = "Sockets are dropped without Dispose, and stay open until their finalizers run";
	finding->advice = "Dispose each socket and client when its work is done. The GC runs when memory is short, not "
			  "when sockets are.";
	finding->stack = counting_guess_stack(inspection, (const char *[]){ "System.Net.", NULL }, NULL);
	finding->stack_is_guessed = finding->stack != STACK_NONE;
	finding->objects = "objects for networking";
	FINDING_SET_NEXT(finding, "heap", "--dead");
	return finding;
}

static void blame_responses(struct inspection *inspection, struct finding *finding, uint32_t sender)
{
	static const char *const senders[] = { HTTP_CLIENT, NULL };
	static const char *const readers[] = { HTTP_CLIENT "GetString", HTTP_CLIENT "GetByteArray",
					       "System.Net.Http.Json.", NULL };
	const struct profile *stacks = diagnosis_stacks(inspection->diagnosis);
	if (finding->stack_is_guessed || stack_from_own(stacks, finding->stack) == STACK_NONE) {
		finding->stack = counting_guess_stack(inspection, senders, readers);
		// A sample from the same method has its line and its callers.
		const char *method = sender == STACK_NONE ? NULL : profile_innermost(stacks, sender)->place.function;
		if (method && !stack_has_function(stacks, finding->stack, (const char *[]){ method, NULL }))
			finding->stack = sender;
		finding->stack_is_guessed = finding->stack != STACK_NONE;
		finding->objects = "HTTP requests";
	}
	if (finding->stack == STACK_NONE)
		inspection_add_evidence(inspection, finding,
					"It takes a longer recording to sample the call that sends them.");
	if (!finding->holders.count)
		finding->title = "HttpResponseMessage objects are never disposed, so their sockets stay open";
	finding->advice = "With ResponseHeadersRead or GetStreamAsync, a response has its connection until its body is "
			  "read to the end or it is disposed. Write `using var response = ...`.";
	finding_add_integer(finding, "open_responses",
			    (int64_t)inspection_notes(inspection, inspection->history->count - 1)[NOTE_RESPONSES]);
}

static void conclude(struct inspection *inspection)
{
	struct finding *finding = inspection_find(inspection, KIND_OF_SENDER);
	uint32_t sender = finding ? finding->stack : STACK_NONE;
	if (finding)
		inspection_drop(inspection, finding);
	finding = inspection_find(inspection, KIND) ?: report(inspection);
	if (!finding)
		return;
	struct count_series responses = counting_get_note(inspection, NOTE_RESPONSES);
	uint64_t dropped = sum_of(inspection, NOTE_ABANDONED_RESPONSES);
	bool are_responses = finding->holders.count
				     ? 2 * series_gain(&responses) >= finding->counted.now - finding->counted.before
				     : dropped && 2 * dropped >= sum_of(inspection, NOTE_ABANDONED);
	if (are_responses)
		blame_responses(inspection, finding, sender);
}

const struct inspector unclosed_sockets_inspector = {
	.subject = "dropped sockets",
	.needs = NEED_VALUES,
	.measure = measure,
	.inspect = inspect,
	.conclude = conclude,
};
