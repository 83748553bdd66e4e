#include "cli/record_tally.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "analysis/allocations.h"
#include "base/clock.h"
#include "base/short_text.h"
#include "process/mappings.h"

// Growth is the slope between two moving averages, which look back about this many seconds. Garbage that comes and
// goes with each GC cancels out, and steady growth reads right from the second tick on.
#define SHORT_MEMORY 4.0
#define LONG_MEMORY 12.0
#define LEAST_GROWTH 1024.0 // bytes a second

struct averages {
	double recent, older;
};

/** The sites that read alike: those of one type and one line. */
struct place {
	enum account account;
	int64_t bytes;
	struct averages averages;
};
DEFINE_VEC(place_vec, struct place);

/** For the recorder's thread alone. */
struct sums {
	struct fate_log fate;
	int64_t started_at;
	struct string_pool names; // a place has the id of its name
	struct place_vec places;
	struct u32_vec place_of_site;
	struct averages time;
	size_t warning_count;
	struct tally_view view;
};

struct tally {
	struct tick_sink sink, *next;
	struct sums sums;

	pthread_mutex_t lock;
	struct tally_view shown;
	struct string_pool warnings;
	size_t warnings_taken;
};

char *grower_line(const struct grower *grower)
{
	return xasprintf("%12s/s %10s %s  %s", text_bytes_change((int64_t)grower->bytes_per_second).text,
			 text_bytes((uint64_t)grower->bytes).text, grower->has_lifetimes ? "live" : "allocated",
			 grower->place);
}

static void sums_deinit(struct sums *sums)
{
	string_pool_deinit(&sums->names);
	place_vec_deinit(&sums->places);
	u32_vec_deinit(&sums->place_of_site);
	*sums = (struct sums){ 0 };
}

/** The GC's heap is mapped by the line that fills it, which has its own place already. */
static bool repeats_the_heap(const struct activity *activity, const struct site *site)
{
	const char *library = profile_innermost(activity->stacks, site->stack)->place.assembly;
	return site->account == ACCOUNT_MMAP &&
	       (strcmp(library, "libcoreclr.so") == 0 || starts_with(library, "libclrgc"));
}

static void add_site(struct sums *sums, const struct activity *activity, const struct site *site)
{
	const struct frame *frame = stack_own_frame(activity->stacks, site->stack);
	AUTO(buffer_deinit) struct buffer name = { 0 };
	buffer_append_text(&name, frame->function);
	if (frame->file)
		buffer_printf(&name, " (%s:%u)", frame_file_name(frame), frame->line);
	buffer_printf(&name, ": %s",
		      site->account == ACCOUNT_MANAGED  ? site->type
		      : site->account == ACCOUNT_MALLOC ? "malloc"
							: "mmap");
	uint32_t id = string_pool_id(&sums->names, (const char *)name.data, name.size);
	if (id == sums->places.count)
		place_vec_push(&sums->places, (struct place){ .account = site->account });
	u32_vec_push(&sums->place_of_site, id);
}

static void add_changes(struct sums *sums, const struct activity *activity, const struct tick *tick)
{
	while (sums->place_of_site.count < activity->sites.count)
		add_site(sums, activity, &activity->sites.items[sums->place_of_site.count]);
	VEC_FOR_EACH (change, &tick->changes) {
		if (repeats_the_heap(activity, &activity->sites.items[change->site]))
			continue;
		enum account account = activity->sites.items[change->site].account;
		enum measure measure = !activity->accounts[account].has_lifetimes ? MEASURE_ALLOCATED_BYTES
				       : account == ACCOUNT_MMAP                  ? MEASURE_PRIVATE_DIRTY
										  : MEASURE_LIVE_BYTES;
		sums->places.items[sums->place_of_site.items[change->site]].bytes += change->values[measure];
		sums->view.allocated[account] += change->values[MEASURE_ALLOCATED_BYTES];
	}
}

static void move_towards(struct averages *averages, double value, const struct averages *weights)
{
	averages->recent += (value - averages->recent) * weights->recent;
	averages->older += (value - averages->older) * weights->older;
}

static void rank(struct sums *sums, size_t index, double rate)
{
	struct tally_view *view = &sums->view;
	size_t at = view->grower_count;
	while (at && view->growers[at - 1].bytes_per_second < rate)
		at--;
	if (at == TALLY_GROWERS)
		return;
	view->grower_count = MIN(view->grower_count + 1, TALLY_GROWERS);
	struct grower *grower = &view->growers[at];
	memmove(grower + 1, grower, (view->grower_count - 1 - at) * sizeof(*grower));
	const struct place *place = &sums->places.items[index];
	*grower = (struct grower){ rate, place->bytes, view->has_lifetimes[place->account], "" };
	snprintf(grower->place, sizeof(grower->place), "%s", sums->names.strings.items[index]);
}

static void find_growers(struct sums *sums, int64_t time)
{
	// What the first tick brings, such as all that was mapped before, is where growth starts from.
	double step = sums->view.tick_count ? (double)(time - sums->view.time) / SECOND : INFINITY;
	const struct averages weights = { 1 - exp(-step / SHORT_MEMORY), 1 - exp(-step / LONG_MEMORY) };
	move_towards(&sums->time, (double)time / SECOND, &weights);
	double span = sums->time.recent - sums->time.older;
	sums->view.grower_count = 0;
	VEC_FOR_EACH (place, &sums->places) {
		move_towards(&place->averages, (double)place->bytes, &weights);
		double rate = span > 0 ? (place->averages.recent - place->averages.older) / span : 0;
		if (rate >= LEAST_GROWTH && place->bytes > 0)
			rank(sums, (size_t)(place - sums->places.items), rate);
	}
}

static void take_readings(struct tally_view *view, const struct activity *activity, const struct tick *tick)
{
	const struct {
		const char *name;
		uint64_t *value;
	} wanted[] = {
		{ SERIES_RESIDENT, &view->resident }, { SERIES_PEAK_RESIDENT, &view->peak_resident },
		{ SERIES_HEAP, &view->heap },         { SERIES_CONTAINER, &view->container },
		{ SERIES_LIMIT, &view->limit },
	};
	VEC_FOR_EACH (reading, &tick->readings)
		for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++)
			if (strcmp(activity->series.items[reading->series].name, wanted[i].name) == 0 &&
			    reading->value >= 0 && reading->value < 0x1p63)
				*wanted[i].value = (uint64_t)reading->value;
	view->peak_resident = MAX(view->peak_resident, view->resident);
	VEC_FOR_EACH (mark, &tick->marks)
		view->gc_count += mark->kind == MARK_GC || mark->kind == MARK_BACKGROUND_GC;
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		view->recorded[account] = activity->accounts[account].recorded;
		view->has_lifetimes[account] = activity->accounts[account].has_lifetimes;
		view->is_sampled |= view->recorded[account] && activity->accounts[account].sample_interval;
	}
}

static struct error *put(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct tally *tally = CONTAINER_OF(sink, struct tally, sink);
	struct sums *sums = &tally->sums;
	TRY(tally->next->put(tally->next, activity, tick));
	if (sums->view.pid != (pid_t)activity->process.pid || sums->started_at != activity->started_at) {
		sums_deinit(sums);
		sums->view.pid = (pid_t)activity->process.pid;
		sums->started_at = activity->started_at;
	}
	take_readings(&sums->view, activity, tick);
	fate_log_add(&sums->fate, activity, tick);
	sums->view.fate = fate_of(&sums->fate, activity);
	add_changes(sums, activity, tick);
	find_growers(sums, tick->time);
	snprintf(sums->view.name, sizeof(sums->view.name), "%s", activity->process.name);
	sums->view.time = tick->time;
	sums->view.tick_count++;

	pthread_mutex_lock(&tally->lock);
	tally->shown = sums->view;
	for (; sums->warning_count < activity->stacks->warnings.count; sums->warning_count++)
		string_pool_add(&tally->warnings, activity->stacks->warnings.items[sums->warning_count]);
	pthread_mutex_unlock(&tally->lock);
	return NULL;
}

struct tally *tally_create(struct tick_sink *next)
{
	struct tally *tally = xcalloc(1, sizeof(*tally));
	*tally = (struct tally){ .sink.put = put, .next = next, .lock = PTHREAD_MUTEX_INITIALIZER };
	return tally;
}

void tally_destroy(struct tally *tally)
{
	if (!tally)
		return;
	sums_deinit(&tally->sums);
	string_pool_deinit(&tally->warnings);
	free(tally);
}

struct tick_sink *tally_sink(struct tally *tally)
{
	return &tally->sink;
}

void tally_read(struct tally *tally, struct tally_view *ret)
{
	pthread_mutex_lock(&tally->lock);
	*ret = tally->shown;
	pthread_mutex_unlock(&tally->lock);
}

char *tally_take_warning(struct tally *tally)
{
	pthread_mutex_lock(&tally->lock);
	const struct text_vec *warnings = &tally->warnings.strings;
	char *warning =
		tally->warnings_taken < warnings->count ? xstrdup(warnings->items[tally->warnings_taken++]) : NULL;
	pthread_mutex_unlock(&tally->lock);
	return warning;
}
