#include "capture/freeze.h"

#include "base/budget_guard.h"
#include "base/clock.h"
#include "clr/tags.h"
#include "process/pause.h"

#define DEFAULT_MAX_PAUSE (5 * SECOND)
#define QUICK_REHEARSAL (5 * MILLISECOND)
// Patience with the GC is counted in looks, so that the time for which we are suspended does not count.
#define MOST_LOOKS 100000
#define GC_POLL_INTERVAL MILLISECOND
// A heap can be walked while a GC marks it, but we would rather not rely on that.
#define CHOOSY_LOOKS 150
#define LONGEST_RESPITE (100 * MILLISECOND)
#define MOST_SETBACKS 8
#define MOST_REHEARSALS 50
#define USUAL_STACK (16 * KIB)

/** Memory that notes which of its pages were read. */
struct page_log {
	struct memory memory;
	struct memory *inner;
	struct map seen;
	struct range_vec pages;
};

struct attempts {
	struct freeze *freeze;
	struct page_log log;
	struct map inner_ids; // by outer id
	unsigned looks, setbacks;
	uint64_t needed;                 // bytes of copy
	bool deferred[STATE_PART_COUNT]; // until after this attempt's pause
	bool restless[STATE_PART_COUNT]; // changed too much for that, once
};

enum outcome {
	OUTCOME_DONE,
	OUTCOME_BAD_MOMENT, // costs little, and may happen any number of times
	OUTCOME_SETBACK,
};

static size_t read_and_log(struct memory *memory, uint64_t address, void *data, size_t size)
{
	struct page_log *log = CONTAINER_OF(memory, struct page_log, memory);
	size_t got = log->inner->read(log->inner, address, data, size);
	for (uint64_t page = align_down(address, MEMORY_PAGE); got && page < address + got; page += MEMORY_PAGE)
		if (map_add(&log->seen, page))
			range_vec_push(&log->pages, (struct dac_range){ page, page + MEMORY_PAGE, 0 });
	return got;
}

static void attempts_deinit(struct attempts *attempts)
{
	map_deinit(&attempts->log.seen);
	range_vec_deinit(&attempts->log.pages);
	map_deinit(&attempts->inner_ids);
}

/** Makes the DAC look at the process as it is now, and tells whether its heap can be walked. */
static struct error *look_afresh(struct attempts *attempts, bool *walkable)
{
	struct dac_gc_state gc;
	TRY(dac_look_at(attempts->freeze->dac, &attempts->log.memory, NULL));
	*walkable = attempts->freeze->state.threads_only;
	if (*walkable)
		return NULL;
	TRY(runtime_read_gc_state(attempts->freeze->dac, &gc));
	attempts->looks++;
	*walkable = gc.walkable && (!gc.collecting || attempts->looks > CHOOSY_LOOKS);
	return NULL;
}

/** Watching from outside costs the target nothing, unlike stopping it to look. */
static struct error *await_walkable(struct attempts *attempts)
{
	for (bool walkable = false;; clock_sleep(GC_POLL_INTERVAL)) {
		if (attempts->looks > MOST_LOOKS)
			return error_hint(error_create(ERROR_TIMEOUT,
						       "process %d has been moving its objects for minutes on end",
						       attempts->freeze->process->pid),
					  "Try again. If it is stopped or in a debugger, let it run first.");
		TRY(budget_guard_check(budget_guard_current()));
		TRY(look_afresh(attempts, &walkable));
		if (walkable)
			return NULL;
	}
}

static uint32_t inner_id(struct attempts *attempts, uint32_t outer_id)
{
	uint32_t *id = map_entry(&attempts->inner_ids, outer_id);
	if (*id == MAP_ABSENT)
		*id = process_inner_thread_id(attempts->freeze->process, (pid_t)outer_id);
	return *id;
}

static void list_threads(struct attempts *attempts)
{
	AUTO(u32_vec_deinit) struct u32_vec threads = { 0 };
	proc_list_ids(attempts->freeze->process->folder, "task", &threads);
	map_deinit(&attempts->inner_ids);
	VEC_FOR_EACH (thread, &threads)
		inner_id(attempts, *thread);
}

static struct error *rehearse_once(struct attempts *attempts)
{
	struct freeze *freeze = attempts->freeze;
	map_deinit(&attempts->log.seen);
	attempts->log.pages.count = 0;
	list_threads(attempts);
	TRY(await_walkable(attempts));
	TRY(runtime_state_read_layout(&freeze->state, freeze->dac));
	for (enum state_part part = 0; part < STATE_PART_COUNT; part++) {
		int64_t start = clock_now();
		TRY(runtime_state_read_part(&freeze->state, part, freeze->dac, &attempts->log.memory));
		attempts->deferred[part] = !attempts->restless[part] && clock_now() - start > QUICK_REHEARSAL;
	}
	uint64_t expected = runtime_state_heap_bytes(&freeze->state) + attempts->log.pages.count * MEMORY_PAGE +
			    attempts->inner_ids.count * USUAL_STACK;
	attempts->needed = MAX(attempts->needed, expected);
	return NULL;
}

/** The process is running, so the DAC can meet lists that are being changed. */
static struct error *rehearse(struct attempts *attempts)
{
	for (unsigned tries = 1;; tries++) {
		struct error *error = rehearse_once(attempts);
		if (!error || error->kind == ERROR_TIMEOUT || error->kind == ERROR_NOMEM || tries == MOST_REHEARSALS ||
		    process_has_exited(attempts->freeze->process))
			return error;
		error_destroy(error);
		clock_sleep(GC_POLL_INTERVAL);
	}
}

/** Does all that can be done while the process runs. */
static struct error *get_ready(struct attempts *attempts)
{
	struct freeze *freeze = attempts->freeze;
	TRY(process_refresh_mappings(freeze->process));
	TRY(rehearse(attempts));
	if (attempts->needed > freeze->copy.capacity) {
		TRY(heap_copy_prepare(&freeze->copy, freeze->options->mode, attempts->needed));
		TRY(rehearse(attempts));
	}
	return await_walkable(attempts);
}

static void append_ranges(struct range_vec *to, const struct range_vec *from)
{
	VEC_FOR_EACH (range, from)
		range_vec_push(to, *range);
}

/** Appends the stacks in use, and returns how many threads are on some other. */
static size_t list_stacks(const struct freeze *freeze, struct range_vec *stacks)
{
	size_t elsewhere = 0;
	VEC_FOR_EACH (managed, &freeze->state.threads) {
		const struct thread *thread = thread_find(&freeze->image.threads, managed->id);
		if (!managed->id || !managed->stack_high || !thread)
			continue;
		elsewhere += !range_vec_push(stacks, runtime_stack_in_use(managed, thread))->start;
	}
	return elsewhere;
}

static struct error *work_in_pause(struct attempts *attempts, int64_t deadline, enum outcome *outcome)
{
	struct freeze *freeze = attempts->freeze;
	bool walkable = false;
	TRY(look_afresh(attempts, &walkable));
	*outcome = OUTCOME_BAD_MOMENT;
	if (!walkable)
		return NULL;
	struct object_tags *tags = freeze->options->tags;
	if (tags)
		TRY(tags->read(tags, &freeze->memory->memory, &walkable));
	if (!walkable)
		return NULL;
	*outcome = OUTCOME_SETBACK;
	TRY(runtime_state_read_layout(&freeze->state, freeze->dac));
	VEC_FOR_EACH (thread, &freeze->image.threads)
		thread->id = inner_id(attempts, thread->outer_id);
	if (attempts->deferred[STATE_THREADS])
		TRY(runtime_state_visit_new_threads(&freeze->state, freeze->dac, &attempts->log.memory));
	for (enum state_part part = 0; part < STATE_PART_COUNT; part++)
		if (!attempts->deferred[part])
			TRY(runtime_state_read_part(&freeze->state, part, freeze->dac, &attempts->log.memory));

	AUTO(range_vec_deinit) struct range_vec ranges = { 0 };
	append_ranges(&ranges, &freeze->state.segments);
	append_ranges(&ranges, &freeze->state.finalization);
	append_ranges(&ranges, &attempts->log.pages);
	if (list_stacks(freeze, &ranges) && attempts->setbacks < MOST_SETBACKS / 2)
		return NULL;
	uint64_t size = heap_copy_plan(&freeze->copy, &ranges);
	attempts->needed = MAX(attempts->needed, size);
	if (size > freeze->copy.capacity)
		return NULL;
	TRY(heap_copy_take(&freeze->copy, &freeze->state, freeze->memory, deadline));
	*outcome = OUTCOME_DONE;
	return NULL;
}

static struct error *pause_and_copy(struct attempts *attempts, enum outcome *outcome)
{
	struct freeze *freeze = attempts->freeze;
	int64_t limit = freeze->options->max_pause ? freeze->options->max_pause : DEFAULT_MAX_PAUSE;
	AUTO(pause_deinit) struct pause pause = PAUSE_NONE;
	TRY(pause_begin(&pause, freeze->process, limit, &freeze->image.threads));
	freeze->taken_at = clock_wall();
	dac_set_deadline(freeze->dac, pause.deadline);
	AUTO(drop_error) struct error *error = work_in_pause(attempts, pause.deadline, outcome);
	dac_set_deadline(freeze->dac, 0);
	bool held = false;
	TRY(pause_end(&pause, &held));
	freeze->longest_stop = MAX(freeze->longest_stop, pause.duration);
	freeze->total_stop += pause.duration;
	freeze->stop_count++;
	if (!held) {
		// We were suspended.
		*outcome = OUTCOME_BAD_MOMENT;
		return NULL;
	}
	if (error && error->kind == ERROR_TIMEOUT && clock_now() > pause.deadline)
		return pause_overrun_error(&pause);
	// A thread can be stopped half way through changing a list.
	return error && error->kind == ERROR_CORRUPT && attempts->setbacks + 1 < MOST_SETBACKS ? NULL : TAKE(error);
}

static bool all_copied(const struct image *image, const struct range_vec *ranges)
{
	VEC_FOR_EACH (range, ranges)
		if (image_own_size(image, range->start, range->end - range->start) < range->end - range->start)
			return false;
	return true;
}

static struct error *finish(struct attempts *attempts, enum outcome *outcome)
{
	struct freeze *freeze = attempts->freeze;
	struct image *image = &freeze->image;
	TRY(heap_copy_complete(&freeze->copy, freeze->memory));
	TRY(heap_copy_show(&freeze->copy, image));
	TRY(dac_look_at(freeze->dac, &image->memory, NULL));
	for (enum state_part part = 0; part < STATE_PART_COUNT; part++) {
		image->reads_of_rest = 0;
		if (attempts->deferred[part] &&
		    (error_discard(runtime_state_read_part(&freeze->state, part, freeze->dac, &image->memory)) ||
		     image->reads_of_rest)) {
			attempts->restless[part] = true;
			*outcome = OUTCOME_SETBACK;
		}
	}
	AUTO(range_vec_deinit) struct range_vec stacks = { 0 };
	freeze->threads_off_stack = list_stacks(freeze, &stacks);
	if (!all_copied(image, &stacks) || !all_copied(image, &freeze->state.segments)) {
		attempts->restless[STATE_THREADS] = true;
		*outcome = OUTCOME_SETBACK;
	}
	return NULL;
}

struct error *freeze_take(struct freeze *freeze)
{
	AUTO(attempts_deinit)
	struct attempts attempts = {
		.freeze = freeze,
		.log = { .memory = { read_and_log }, .inner = &freeze->memory->memory },
	};
	while (attempts.setbacks < MOST_SETBACKS) {
		image_deinit(&freeze->image);
		freeze->image = image_make(&freeze->memory->memory);
		freeze->image.rest_is_running = true;
		enum outcome outcome = OUTCOME_SETBACK;
		TRY(get_ready(&attempts));
		TRY(pause_and_copy(&attempts, &outcome));
		if (outcome == OUTCOME_DONE)
			TRY(finish(&attempts, &outcome));
		if (outcome == OUTCOME_DONE)
			return NULL;
		attempts.setbacks += outcome == OUTCOME_SETBACK;
		clock_sleep(MIN(freeze->stop_count * MILLISECOND, LONGEST_RESPITE));
	}
	return error_hint(
		error_corrupt("process %d changed too fast, or some of its memory cannot be read: %d tries failed",
			      freeze->process->pid, MOST_SETBACKS),
		"Try again, or on a core from `createdump --full %d`.", freeze->process->pid);
}

void freeze_deinit(struct freeze *freeze)
{
	runtime_state_deinit(&freeze->state);
	image_deinit(&freeze->image);
	heap_copy_deinit(&freeze->copy);
}
