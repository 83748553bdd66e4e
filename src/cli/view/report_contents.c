#include "cli/view/report_contents.h"

#include "analysis/groups.h"
#include "query/refs.h"

#define TYPES_OF_EACH_LIST 20

/** What the pages call their selection. The texts are a request's `source` and `baseline`. */
struct subjects {
	const char *snapshot;
	const char *baseline; // or NULL
	bool shows_values;
};

static void drop_json(json_t **json)
{
	json_decref(*json);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static const json_t *last_of(const json_t *array)
{
	return json_array_get(array, json_array_size(array) - 1);
}

static const char *first_snapshot_of(const json_t *file)
{
	return text_at(json_array_get(json_object_get(file, "snapshots"), 0), "id");
}

static const char *last_snapshot_of(const json_t *file)
{
	return text_at(last_of(json_object_get(file, "snapshots")), "id");
}

static bool has_timeline(const json_t *file)
{
	return json_is_true(json_object_get(file, "has_timeline"));
}

/** For a query, to free(). */
static char *encoded(const char *name)
{
	struct buffer text = { 0 };
	for (const uint8_t *at = (const uint8_t *)name; *at; at++)
		buffer_printf(&text, "%%%02X", *at);
	return buffer_take_text(&text);
}

/** The views of web/src/pages/heap/set-views.tsx that can also show growth. @set is a query. */
static void add_holders(struct report *report, const char *set, bool is_one_type)
{
	report_add(report, "paths?%s&type=*&top=20", set);
	for (int incoming = 0; incoming < 2; incoming++)
		report_add(report, "refs?%s%s&depth=%u%s", set, is_one_type ? "&type=*" : "",
			   is_one_type ? REFS_USUAL_DEPTH(incoming) : 1, incoming ? "&incoming=1" : "");
}

static void add_objects(struct report *report, const char *set, bool shows_values)
{
	report_add(report, "dominators?%s&depth=5", set);
	report_add(report, "objects?%s&type=*&top=50", set);
	if (shows_values)
		report_add(report, "objects?%s&type=*&top=50&show-values=1", set);
}

static void add_type(struct report *report, const struct subjects *subjects, const char *type, bool has_grown)
{
	AUTO(drop_memory) char *name = encoded(type);
	AUTO(drop_memory) char *set = xasprintf("source=%s&within=type%%3D%s", subjects->snapshot, name);
	report_add(report, "heap?%s&by=type&top=0", set);
	report_add(report, "heap?%s&by=dominator&top=0", set);
	add_holders(report, set, true);
	add_objects(report, set, subjects->shows_values);
	if (!has_grown || !subjects->baseline)
		return;
	AUTO(drop_memory) char *growth = xasprintf("%s&baseline=%s", set, subjects->baseline);
	report_add(report, "diff?%s&by=type&top=0", growth);
	report_add(report, "diff?%s&by=dominator&top=0", growth);
	add_holders(report, growth, true);
}

static void add_types(struct report *report, const struct subjects *subjects, const json_t *rows, const char *key,
		      bool has_grown)
{
	for (size_t i = 0; i < MIN(json_array_size(rows), TYPES_OF_EACH_LIST); i++)
		if (text_at(json_array_get(rows, i), key))
			add_type(report, subjects, text_at(json_array_get(rows, i), key), has_grown);
}

static void add_stacks(struct report *report, const char *file, const char *kind, const char *options)
{
	report_add(report, "stacks?source=%s&kind=%s%s&brief=1&top=200", file, kind, options);
	report_add(report, "stacks?source=%s&kind=%s%s&view=flame", file, kind, options);
	report_add(report, "stacks?source=%s&kind=%s%s&view=flame-reverse", file, kind, options);
	report_add(report, "stacks?source=%s&kind=%s%s&view=callers&brief=1&top=200", file, kind, options);
	if (strcmp(kind, "managed") == 0 && !strstr(options, "my-code"))
		report_add(report, "stacks?source=%s&kind=%s%s&view=types&top=1000", file, kind, options);
}

/** A finding links to the callers and callees of its frame. */
static void add_callers(struct report *report, const char *file, const json_t *findings)
{
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *finding = json_array_get(findings, i);
		const char *function = text_at(json_object_get(finding, "own_frame"), "function");
		if (!function || !text_at(finding, "stack_basis"))
			continue;
		AUTO(drop_memory) char *name = encoded(function);
		AUTO(drop_memory)
		char *request = xasprintf("stacks?source=%s&kind=%s&view=callers&function=%s&brief=1&top=200", file,
					  text_at(finding, "memory"), name);
		report_add(report, "%s", request);
		report_add(report, "%s&cost=allocated", request);
	}
}

static void add_other_costs(struct report *report, const char *file, const char *kind)
{
	static const char *const costs[] = { "live",       "allocated", "peak",          "count",         "temporary",
					     "peak-count", "resident",  "private-dirty", "private-clean", "shared" };
	static const size_t costs_of_heaps = 6;
	add_stacks(report, file, kind, "&my-code=1");
	if (strcmp(kind, "cpu") == 0) {
		add_stacks(report, file, kind, "&wall=1");
		return;
	}
	report_add(report, "timeline?source=%s&kind=%s&by=function&top=8", file, kind);
	if (strcmp(kind, "managed") == 0)
		report_add(report, "timeline?source=%s&kind=managed&by=type&top=8", file);
	for (size_t i = 0; i < (strcmp(kind, "mmap") == 0 ? ARRAY_LENGTH(costs) : costs_of_heaps); i++) {
		AUTO(drop_memory) char *option = xasprintf("&cost=%s", costs[i]);
		add_stacks(report, file, kind, option);
	}
}

static void add_whole_heap(struct report *report, const struct subjects *subjects)
{
	AUTO(drop_memory) char *set = xasprintf("source=%s", subjects->snapshot);
	report_add(report, "threads?%s&top=500", set);
	report_add(report, "threads?%s&top=500&async=1", set);
	add_holders(report, set, false);
	add_objects(report, set, subjects->shows_values);
	for (enum group_by by = 0; by < GROUP_BY_COUNT; by++)
		report_add(report, "heap?%s&by=%s&top=0", set, group_by_names[by]);
	if (!subjects->baseline)
		return;
	AUTO(drop_memory) char *growth = xasprintf("%s&baseline=%s", set, subjects->baseline);
	add_holders(report, growth, false);
	for (enum group_by by = 0; by < GROUP_BY_COUNT; by++)
		report_add(report, "diff?%s&by=%s&top=0", growth, group_by_names[by]);
	report_add(report, "heap?source=%s&by=type&top=0", subjects->baseline);
}

/** Gives its types, or the error that asking for them gave, as a new reference. */
static json_t *add_heap(struct report *report, const struct subjects *subjects, const json_t *why)
{
	const char *source = subjects->snapshot;
	report_add(report, "memory?source=%s", source);
	if (subjects->baseline)
		report_add(report, "memory?source=%s", subjects->baseline);
	json_t *heap = report_add_and_read(report, "heap?source=%s&by=type&top=0", source);
	if (!json_object_get(heap, "rows"))
		return heap;
	AUTO(drop_json) json_t *diff = NULL;
	if (subjects->baseline)
		diff = report_add_and_read(report, "diff?source=%s&baseline=%s&by=type&top=0", source,
					   subjects->baseline);
	add_types(report, subjects, json_object_get(why, "findings"), "type", true);
	add_types(report, subjects, json_object_get(heap, "rows"), "name", false);
	add_types(report, subjects, json_object_get(diff, "rows"), "name", true);
	add_whole_heap(report, subjects);
	return heap;
}

/** Compare starts with the older file's last snapshot, and a verdict's links lead to the first one that it read. */
static json_t *add_heaps(struct report *report, const json_t *files, bool shows_values, const json_t *why,
			 const json_t *why_alone)
{
	const json_t *file = last_of(files), *older = json_array_get(files, 0);
	struct subjects subjects = { last_snapshot_of(file), .shows_values = shows_values };
	if (older != file) {
		subjects.baseline = last_snapshot_of(older);
		json_decref(add_heap(report, &subjects, why));
	}
	if (why != why_alone) {
		subjects.baseline = first_snapshot_of(older);
		json_decref(add_heap(report, &subjects, why));
	}
	subjects.baseline = first_snapshot_of(file) == subjects.snapshot ? NULL : first_snapshot_of(file);
	return add_heap(report, &subjects, why_alone);
}

struct error *report_fill(struct report *report, bool shows_values, struct answer *summary)
{
	AUTO(drop_json) json_t *sources = report_add_and_read(report, "sources");
	const json_t *files = json_object_get(sources, "sources"), *file = last_of(files);
	const json_t *older = json_array_get(files, 0), *kinds = json_object_get(file, "stack_kinds");
	const char *id = text_at(file, "id");
	if (older != file && !last_snapshot_of(older))
		return error_hint(error_not_found("the baseline %s has no snapshot", text_at(older, "name")),
				  "Give a core or a file from `heapwhy snapshot`, or leave out --baseline.");

	AUTO(drop_json)
	json_t *alone = report_add_and_read(report, "why?source=%s", id), *compared = NULL, *heap = NULL;
	// As olderFile() of the page: a recording has its own past.
	if (older != file && !has_timeline(older) && !has_timeline(file))
		compared = report_add_and_read(report, "why?source=%s&baseline=%s", id, text_at(older, "id"));
	const json_t *why = compared ?: alone;
	if (has_timeline(file))
		report_add(report, "timeline?source=%s&points=600&top=500", id);
	for (size_t i = 0; i < json_array_size(kinds); i++)
		add_stacks(report, id, json_string_value(json_array_get(kinds, i)), "");
	add_callers(report, id, json_object_get(why, "findings"));
	if (last_snapshot_of(file))
		heap = add_heaps(report, files, shows_values, why, alone);
	for (size_t i = 0; i < json_array_size(kinds); i++)
		add_other_costs(report, id, json_string_value(json_array_get(kinds, i)));

	const char *failure = text_at(heap ?: why, "error");
	if (failure && !has_timeline(file) && !json_array_size(kinds))
		return error_hint(error_corrupt("%s", failure), "%s",
				  text_at(heap ?: why, "hint") ?: "Try another file.");
	const json_t *warnings = json_object_get(why, "warnings");
	for (size_t i = 0; i < json_array_size(warnings); i++)
		answer_warn(summary, "%s", json_string_value(json_array_get(warnings, i)));
	if (report->left_out)
		answer_warn(summary, "%zu of the lesser views are left out, to keep the report under 5 MB",
			    report->left_out);
	return NULL;
}
