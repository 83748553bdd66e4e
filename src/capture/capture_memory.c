// Each owner in turn claims its addresses from what is still unclaimed, those with the best evidence first.
#include "capture/capture_memory.h"

#include <fnmatch.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/capture_resources.h"
#include "capture/recorder/range_map.h"
#include "clr/gc_limit.h"
#include "process/elf_image.h"
#include "process/glibc_malloc.h"
#include "process/musl_malloc.h"

#define DAC_PATIENCE (3 * SECOND)
#define DAC_TRIES 3

struct survey {
	const struct freeze *freeze;
	struct snapshot *snapshot;
	struct mappings mappings;
	struct resident_pages pages;
	struct range_map unclaimed; // the owner is an index into the mappings
	struct glibc_malloc malloc;
	bool has_agent;
};

static void survey_deinit(struct survey *survey)
{
	mappings_deinit(&survey->mappings);
	resident_pages_deinit(&survey->pages);
	range_map_deinit(&survey->unclaimed);
	glibc_malloc_deinit(&survey->malloc);
}

static void warn(struct survey *survey, const char *text)
{
	text_vec_push(&survey->snapshot->memory.warnings, string_pool_add(&survey->snapshot->strings, text));
}

/** @path is for the parts that have none of their own. */
static void claim_for(struct survey *survey, struct address_range range, enum memory_use use, uint32_t detail,
		      const char *path)
{
	struct range part;
	while (range.start < range.end && range_map_take(&survey->unclaimed, range.start, range.end, &part)) {
		const struct mapping *mapping = &survey->mappings.list.items[part.owner];
		uint64_t resident = resident_bytes_in(&survey->pages, part.start, part.end);
		if (!resident && !mapping->protection)
			continue;
		const char *kept = string_pool_add(&survey->snapshot->strings, *mapping->path ? mapping->path : path);
		memory_region_vec_push(&survey->snapshot->memory.regions,
				       (struct memory_region){ part.start, part.end, resident, kept, use, detail });
	}
}

static void claim(struct survey *survey, uint64_t start, uint64_t end, enum memory_use use, uint32_t detail)
{
	claim_for(survey, (struct address_range){ start, end }, use, detail, "");
}

static void claim_objects(struct survey *survey)
{
	VEC_FOR_EACH (segment, &survey->freeze->state.segments) {
		claim(survey, segment->start, segment->end, USE_GC_OBJECTS, (uint32_t)segment->kind);
		for (uint64_t address = segment->start; address < segment->end;) {
			struct address_range run = resident_run_in(&survey->pages, address, segment->end);
			if (run.start > address)
				address_range_vec_push(&survey->snapshot->memory.holes,
						       (struct address_range){ address, run.start });
			address = run.end;
		}
	}
}

static enum memory_use use_by_name(const struct mapping *mapping)
{
	static const struct {
		const char *pattern;
		enum memory_use use;
	} known[] = {
		{ "/memfd:heapwhy-agent-*", USE_AGENT },
		{ "*[/:]libheapwhy*.so", USE_AGENT },
		{ "/memfd:doublemapper", USE_LOADER_HEAP },
		{ "*.dll", USE_ASSEMBLY },
		{ "*.exe", USE_ASSEMBLY },
		{ "/memfd:*", USE_SHARED_MEMORY },
		{ "/dev/shm/*", USE_SHARED_MEMORY },
		{ "/dev/zero", USE_SHARED_MEMORY },
		{ "/SYSV*", USE_SHARED_MEMORY },
		{ "\\[anon_shmem:*", USE_SHARED_MEMORY },
		{ "/*", USE_FILE },
		{ "\\[vdso]", USE_LIBRARY },
		{ "\\[stack]", USE_STACK },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (fnmatch(known[i].pattern, mapping->path, FNM_CASEFOLD) == 0)
			return known[i].use;
	return USE_UNKNOWN;
}

/** A library is a file with code, which was mapped from its start just before. */
static void claim_libraries(struct survey *survey)
{
	const struct mapping *first = NULL;
	VEC_FOR_EACH (mapping, &survey->mappings.list) {
		if (*mapping->path == '/' && !mapping->offset && mapping->protection)
			first = mapping;
		if (!first || first->path != mapping->path || !(mapping->protection & PROT_EXEC))
			continue;
		enum memory_use use = use_by_name(mapping);
		struct elf_image image;
		if (use == USE_ASSEMBLY || use == USE_LOADER_HEAP ||
		    !elf_image_at(&survey->freeze->memory->memory, first->start, &image))
			continue;
		uint64_t end = first->start + elf_image_size(&image);
		claim_for(survey, (struct address_range){ first->start, end }, use == USE_AGENT ? use : USE_LIBRARY, 0,
			  first->path);
	}
}

static void claim_named(struct survey *survey)
{
	const char *program = survey->freeze->process->mappings.program;
	VEC_FOR_EACH (mapping, &survey->mappings.list) {
		// What is left of the program after its code is the bundle of a single-file app.
		enum memory_use use =
			program && strcmp(mapping->path, program) == 0 ? USE_ASSEMBLY : use_by_name(mapping);
		// The runtime's code is in its double mapping or, without W^X, in anonymous memory.
		if (mapping->protection & PROT_EXEC && (use == USE_LOADER_HEAP || !*mapping->path))
			use = USE_JIT_CODE;
		survey->has_agent |= use == USE_AGENT;
		if (use != USE_UNKNOWN)
			claim(survey, mapping->start, mapping->end, use, 0);
	}
}

/** The agent's tables are anonymous. Only their flags tell them apart: not for a fork, and without huge pages. */
static void claim_agent_tables(struct survey *survey)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (!survey->has_agent || error_discard(process_read_file(survey->freeze->process, "smaps", &text)))
		return;
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	uint64_t start = 0, end = 0;
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		char *after;
		uint64_t number = strtoull(line, &after, 16);
		if (*after == '-') {
			start = number;
			end = strtoull(after + 1, NULL, 16);
		} else if (keyed_text(line, "VmFlags:") && strstr(line, " dc") && strstr(line, " nh")) {
			claim(survey, start, end, USE_AGENT, 0);
		}
	}
}

/** The process is running, so the DAC can meet lists that are being changed. */
static bool ask_runtime(struct survey *survey, enum dac_operation operation, struct buffer *answer)
{
	struct dac *dac = survey->freeze->dac;
	int64_t deadline = clock_now() + DAC_PATIENCE;
	bool answered = false;
	dac_set_deadline(dac, deadline);
	for (unsigned tries = 0; tries < DAC_TRIES && !answered && clock_now() < deadline; tries++)
		answered = !error_discard(dac_look_at(dac, &survey->freeze->memory->memory, NULL)) &&
			   !error_discard(dac_ask(dac, operation, "its memory", answer));
	dac_set_deadline(dac, 0);
	return answered;
}

static void claim_runtime(struct survey *survey, enum dac_operation operation, const char *failure)
{
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	if (!ask_runtime(survey, operation, &bytes))
		warn(survey, failure);
	struct reader answer = reader_over(bytes.data, bytes.size);
	for (struct dac_range range; DAC_NEXT(&answer, &range);) {
		if (range.kind == DAC_RANGE_LOADER)
			claim(survey, range.start, range.end, USE_LOADER_HEAP, 0);
		else if (range.kind == DAC_RANGE_BOOKKEEPING)
			claim(survey, range.start, align_up(range.end, MEMORY_PAGE), USE_GC_BOOKKEEPING, 0);
		else if (range.kind == DAC_RANGE_REGIONS || range.kind <= DAC_RANGE_FROZEN)
			claim(survey, range.start, range.end, USE_GC_UNUSED,
			      range.kind == DAC_RANGE_REGIONS ? GENERATION_UNKNOWN : (uint32_t)range.kind);
	}
}

static bool claim_groups_of_musl(struct survey *survey)
{
	AUTO(musl_malloc_deinit) struct musl_malloc state = { 0 };
	musl_malloc_read(&state, &survey->freeze->memory->memory, &survey->mappings, &survey->pages);
	if (!state.arena.address)
		return false;
	state.arena.threads = survey->freeze->image.threads.count;
	malloc_arena_vec_push(&survey->snapshot->memory.arenas, state.arena);
	VEC_FOR_EACH (range, &state.groups)
		claim(survey, range->start, range->end, USE_MALLOC_ARENA, 0);
	VEC_FOR_EACH (range, &state.large)
		claim(survey, range->start, range->end, USE_MALLOC_MAPPED, 0);
	if (state.is_cut_short)
		warn(survey, "some memory of malloc was not found, and is unexplained");
	return true;
}

static void claim_arenas(struct survey *survey)
{
	struct glibc_malloc *state = &survey->malloc;
	*state = (struct glibc_malloc){ .memory = &survey->freeze->memory->memory,
					.mappings = &survey->mappings,
					.pages = &survey->pages };
	glibc_malloc_read_arenas(state);
	VEC_FOR_EACH (arena, &state->arenas)
		malloc_arena_vec_push(&survey->snapshot->memory.arenas, *arena);
	VEC_FOR_EACH (heap, &state->heaps)
		claim(survey, heap->start, heap->end, USE_MALLOC_ARENA, heap->arena);
	if (!state->arenas.count && !claim_groups_of_musl(survey))
		warn(survey,
		     "the process does not use musl's or glibc's malloc, so what its allocator holds is unexplained");
	if (state->missed_heaps)
		warn(survey, "some memory of malloc's arenas was not found, and is unexplained");
	if (state->missed_free)
		warn(survey, "some of malloc's free lists were too long or too busy to read to the end, so part of "
			     "what counts as in use is free");
}

static void claim_mapped_blocks(struct survey *survey)
{
	AUTO(address_range_vec_deinit) struct address_range_vec blocks = { 0 };
	for (const struct range *range = range_map_next(&survey->unclaimed, 0); range && survey->malloc.arenas.count;
	     range = range_map_next(&survey->unclaimed, range->end))
		if (survey->mappings.list.items[range->owner].protection & PROT_WRITE)
			glibc_malloc_find_mapped(&survey->malloc, range->start, range->end, &blocks);
	VEC_FOR_EACH (block, &blocks)
		claim(survey, block->start, block->end, USE_MALLOC_MAPPED, 0);
}

static void claim_managed_stacks(struct survey *survey)
{
	VEC_FOR_EACH (thread, &survey->freeze->state.threads) {
		// The first thread's limits are those to which its stack may grow.
		const struct mapping *mapping = mappings_at(&survey->mappings, thread->stack_high - 1);
		if (thread->id && mapping)
			claim(survey, MAX(thread->stack_low, mapping->start), thread->stack_high, USE_STACK,
			      thread->id);
	}
}

/** Of a thread that the runtime does not know, the stack is what is still unclaimed around its stack pointer. */
static void claim_native_stacks(struct survey *survey)
{
	VEC_FOR_EACH (thread, &survey->freeze->image.threads) {
		uint64_t pointer = thread_stack_pointer(thread);
		const struct range *range = range_map_next(&survey->unclaimed, pointer);
		if (range && range->start <= pointer)
			claim(survey, range->start, range->end, USE_STACK, thread->id);
	}
}

static struct error *measure(struct survey *survey)
{
	const struct process *process = survey->freeze->process;
	struct memory_map *map = &survey->snapshot->memory;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	uint64_t before = process_resident_bytes(process);
	TRY(process_read_file(process, "maps", &text));
	AUTO(drop_memory) char *lines = buffer_take_text(&text);
	mappings_parse(&survey->mappings, lines);

	// The file is not of one instant, so a mapping that grew meanwhile can overlap the one before.
	struct mapping_vec *list = &survey->mappings.list;
	uint64_t end = 0;
	size_t kept = 0;
	VEC_FOR_EACH (mapping, list) {
		mapping->start = MAX(mapping->start, end);
		if (mapping->start >= mapping->end || mapping->end > MEMORY_MAP_MOST_BYTES)
			continue;
		end = mapping->end;
		range_map_add(&survey->unclaimed, (struct range){ mapping->start, end, (uint32_t)kept, 0 });
		list->items[kept++] = *mapping;
	}
	list->count = kept;

	TRY(resident_pages_read(&survey->pages, process, &survey->mappings));
	TRY(process_read_file(process, "status", &text));
	// What the kernel counted both before and after, and no mapping showed, will be unexplained.
	uint64_t after = keyed_number(buffer_text(&text), "VmRSS:") * KIB;
	map->resident = MAX(survey->pages.total, MIN(before, after));
	map->swapped = keyed_number(buffer_text(&text), "VmSwap:") * KIB;
	return NULL;
}

void capture_memory(const struct freeze *freeze, struct snapshot *snapshot)
{
	AUTO(survey_deinit) struct survey survey = { .freeze = freeze, .snapshot = snapshot };
	AUTO(drop_error) struct error *error = error_wrap(measure(&survey), "the resident pages could not be read");
	if (error) {
		warn(&survey, error->message);
		return;
	}
	claim_objects(&survey);
	claim_libraries(&survey);
	claim_named(&survey);
	claim_runtime(&survey, DAC_GC_MEMORY,
		      "the runtime did not list all of the GC's memory, so some is unexplained");
	claim_runtime(&survey, DAC_LOADER_MEMORY, "the runtime did not list its loader heaps, so some are unexplained");
	claim_managed_stacks(&survey);
	claim_arenas(&survey);
	claim_agent_tables(&survey);
	claim_mapped_blocks(&survey);
	claim_native_stacks(&survey);
	claim(&survey, 0, MEMORY_MAP_MOST_BYTES, USE_UNKNOWN, 0);
	memory_region_vec_sort(&snapshot->memory.regions, compare_leading_u64);
	snapshot->memory.gc_limit = gc_limit_of(freeze->process, snapshot->limit_bytes);
	capture_resources(freeze, &survey.mappings, snapshot);
	snapshot->memory.known = true;
}
