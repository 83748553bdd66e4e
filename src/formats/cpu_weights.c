#include "formats/cpu_weights.h"

#include "base/clock.h"
#include "model/activity.h"

#define WAITING_RATE 0.002
#define FIRST_NATIVE_RATE 0.5
#define ROUNDS 20
#define BLUR (4 * MILLISECOND)
#define BLUR_WEIGHT 0.25
#define MOST_BLURRED 4        // pieces on each side
#define LEAST_MISSED_RATE 0.1 // a wait does not keep a thread this busy by waking it
#define LEAST_MISSED_TO_WARN (100 * MILLISECOND)
// Without windows: a stay in native code this short is more likely work than a wait.
#define BRIEF_STAY (3 * MILLISECOND)
// Neighbouring pieces of a run are joined up to this length, which is how finely --from and --to can cut CPU time.
#define LONGEST_JOINED (50 * MILLISECOND)

/** What lies in one run and one window, or in only one of them. */
struct piece {
	int64_t start, end;
	const struct stack_run *run;     // or NULL
	const struct cpu_window *window; // or NULL
	uint32_t thread;
	double cpu;
	bool was_missed;
};
DEFINE_VEC(piece_vec, struct piece);

/** A function as the innermost managed frame over native code. */
struct native_call {
	bool waits, may_block;
	double rate; // the share of its time in which the thread runs
	double wall, busy;
};

struct scale {
	struct profile *profile;
	struct piece_vec pieces;
	struct native_call *calls; // by function
	double managed_rate;       // below 1, since the sampler and the scheduler stop the thread
};

static void scale_deinit(struct scale *scale)
{
	piece_vec_deinit(&scale->pieces);
	free(scale->calls);
}

static bool is_known_wait(const struct frame *frame)
{
	static const char *const marks[] = { "Wait",     "Sleep",      ".Join",      "Monitor.", "Lock.",
					     "Sys.Poll", "Sys.Select", "Sys.Accept", "ReadStdin" };
	for (size_t i = 0; frame->in_framework && i < ARRAY_LENGTH(marks); i++)
		if (strstr(frame->function, marks[i]) && !strstr(frame->function, "Spin"))
			return true;
	return false;
}

static bool is_call_to_system(const struct frame *frame)
{
	static const char *const marks[] = { "Interop+",      "ILStubClass.", "ConsolePal",
					     "RandomAccess.", "SocketPal.",   FRAME_UNRESOLVED };
	for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
		if (strstr(frame->function, marks[i]))
			return true;
	return false;
}

static struct native_call *call_of(const struct scale *scale, const struct piece *piece)
{
	if (!piece->run || !piece->run->in_native_code)
		return NULL;
	return &scale->calls[profile_innermost(scale->profile, piece->run->stack)->function];
}

static double length_of(const struct piece *piece)
{
	return (double)(piece->end - piece->start);
}

static void add_piece(struct scale *scale, uint32_t thread, const struct stack_run *run,
		      const struct cpu_window *window, int64_t start, int64_t end)
{
	if (start < end)
		piece_vec_push(&scale->pieces, (struct piece){ start, end, run, window, thread, 0, false });
}

static void cut_into_pieces(struct scale *scale, uint32_t thread, const struct thread_history *history)
{
	const struct stack_run *runs = history->runs.items;
	size_t next = 0, count = history->runs.count;
	int64_t reached = INT64_MIN;
	VEC_FOR_EACH (window, &history->windows) {
		bool has_stack = false;
		for (; next < count && runs[next].start < window->end; next++) {
			const struct stack_run *run = &runs[next];
			add_piece(scale, thread, run, NULL, MAX(run->start, reached), MIN(run->end, window->start));
			add_piece(scale, thread, run, window, MAX(run->start, window->start),
				  MIN(run->end, window->end));
			has_stack |= run->end > window->start;
			if (run->end > window->end)
				break;
		}
		if (!has_stack)
			add_piece(scale, thread, NULL, window, window->start, window->end);
		reached = window->end;
	}
	for (; next < count; next++)
		add_piece(scale, thread, &runs[next], NULL, MAX(runs[next].start, reached), runs[next].end);
}

/** The index after the last piece that shares a window with piece @first. */
static size_t window_end(const struct scale *scale, size_t first)
{
	size_t end = first + 1;
	while (end < scale->pieces.count && scale->pieces.items[end].window == scale->pieces.items[first].window)
		end++;
	return end;
}

static void measure_managed_rate(struct scale *scale)
{
	double wall = MILLISECOND, busy = MILLISECOND;
	for (size_t first = 0, end = 0; first < scale->pieces.count; first = end) {
		end = window_end(scale, first);
		const struct cpu_window *window = scale->pieces.items[first].window;
		int64_t managed = 0;
		for (const struct piece *piece = &scale->pieces.items[first]; piece < &scale->pieces.items[end];
		     piece++)
			managed += piece->run && !piece->run->in_native_code ? piece->end - piece->start : 0;
		if (window && managed == window->end - window->start) {
			wall += (double)managed;
			busy += (double)window->cpu;
		}
	}
	scale->managed_rate = MIN(busy / wall, 1);
}

/** The kernel's count lags by up to a tick and a sample stands for what follows it, so the edges of a window blur. */
static double reach_of(const struct piece *piece, const struct cpu_window *window)
{
	if (piece->window == window)
		return length_of(piece);
	int64_t overlap = MIN(piece->end, window->end + BLUR) - MAX(piece->start, window->start - BLUR);
	return piece->run && piece->window && overlap > 0 ? BLUR_WEIGHT * (double)overlap : 0;
}

static double weight_of(const struct scale *scale, const struct piece *piece, const struct cpu_window *window)
{
	const struct native_call *call = call_of(scale, piece);
	return reach_of(piece, window) * (call ? call->rate : scale->managed_rate);
}

/** Its own pieces are those from @first up to @end. */
static void share_window(struct scale *scale, size_t first, size_t end)
{
	struct piece *pieces = scale->pieces.items;
	const struct cpu_window *window = pieces[first].window;
	uint32_t thread = pieces[first].thread;
	for (int i = 0; i < MOST_BLURRED && first > 0 && pieces[first - 1].thread == thread; i++)
		first--;
	for (int i = 0; i < MOST_BLURRED && end < scale->pieces.count && pieces[end].thread == thread; i++)
		end++;
	double weights = 0;
	for (size_t i = first; i < end; i++)
		weights += weight_of(scale, &pieces[i], window);
	for (size_t i = first; i < end; i++)
		pieces[i].cpu += (double)window->cpu * weight_of(scale, &pieces[i], window) / weights;
}

/** Shares out each window's time, and then sets each call's rate from what it got. */
static void share_once(struct scale *scale)
{
	VEC_FOR_EACH (piece, &scale->pieces)
		piece->cpu = 0;
	for (size_t first = 0, end = 0; first < scale->pieces.count; first = end) {
		end = window_end(scale, first);
		if (scale->pieces.items[first].window)
			share_window(scale, first, end);
	}
	VEC_FOR_EACH (piece, &scale->pieces) {
		struct native_call *call = call_of(scale, piece);
		if (call) {
			call->wall += length_of(piece);
			call->busy += piece->cpu;
		}
	}
	for (struct native_call *call = scale->calls; call < scale->calls + scale->profile->function_count; call++) {
		if (!call->waits && call->wall > 0)
			call->rate = MAX(MIN(call->busy / call->wall, 1), WAITING_RATE);
		call->wall = call->busy = 0;
	}
}

/** .NET 9 and early builds of 10 mark nearly every sample as in native code, whatever the thread was doing. */
static bool calls_everything_native(const struct scale *scale, unsigned runtime_major)
{
	double managed = 0, doubtful = 0;
	VEC_FOR_EACH (piece, &scale->pieces) {
		const struct native_call *call = call_of(scale, piece);
		managed += call ? 0 : length_of(piece);
		doubtful += call && !call->may_block ? length_of(piece) : 0;
	}
	return runtime_major >= 9 && managed < doubtful / 10;
}

static void estimate(const struct scale *scale, struct piece *piece, bool goes_by_names)
{
	const struct native_call *call = call_of(scale, piece);
	if (!call || (goes_by_names && !call->may_block) ||
	    (!call->waits && piece->run->end - piece->run->start <= BRIEF_STAY))
		piece->cpu = length_of(piece);
}

/** A thread takes its clock with it: what it did after the last reading shows only in the samples. */
static void estimate_last_moments(struct scale *scale)
{
	bool is_last = false;
	for (size_t i = scale->pieces.count; i-- > 0;) {
		struct piece *piece = &scale->pieces.items[i];
		if (i + 1 == scale->pieces.count || piece[1].thread != piece->thread)
			is_last = true;
		is_last &= !piece->window;
		if (is_last && !call_of(scale, piece))
			piece->cpu = length_of(piece) * scale->managed_rate;
	}
}

static int64_t time_in_gaps(const struct sample_gap_vec *gaps, const struct piece *piece)
{
	int64_t time = 0;
	size_t end = count_at_or_below(gaps->items, gaps->count, sizeof(*gaps->items), (uint64_t)piece->end);
	for (; end > 0 && gaps->items[end - 1].end > piece->start; end--)
		time += MIN(gaps->items[end - 1].end, piece->end) - MAX(gaps->items[end - 1].start, piece->start);
	return time;
}

static void find_missed_work(struct scale *scale, const struct thread_history *const *threads)
{
	double all = 0, missed = 0;
	VEC_FOR_EACH (piece, &scale->pieces) {
		const struct native_call *call = call_of(scale, piece);
		piece->was_missed = call && call->waits && piece->cpu > LEAST_MISSED_RATE * length_of(piece) &&
				    2 * (double)time_in_gaps(&threads[piece->thread]->gaps, piece) >=
					    MIN(piece->cpu, length_of(piece));
		all += piece->cpu;
		missed += piece->was_missed ? piece->cpu : 0;
	}
	if (missed >= LEAST_MISSED_TO_WARN && missed >= all / 10)
		profile_warn(
			scale->profile,
			"%.0f%% of the CPU time is in unsampled code: between two waits, the runtime took no sample of "
			"a thread that ran",
			100 * missed / all);
}

static uint32_t stack_without_frames(struct profile *profile, const struct piece *piece)
{
	const char *thread_name = profile->threads.items[piece->thread].name;
	AUTO(drop_memory)
	char *name = xasprintf("[%s code%s%s]", piece->was_missed ? "unsampled" : "native",
			       *thread_name ? " of thread " : "", thread_name);
	struct frame frame = { .function = name, .assembly = "" };
	return profile_add_stack(profile, STACK_NONE, profile_add_frame(profile, &frame, ""));
}

static bool can_join(const struct piece *piece, const struct piece *next)
{
	return piece->thread == next->thread && piece->run == next->run && piece->end == next->start &&
	       piece->was_missed == next->was_missed &&
	       (next->end - piece->start <= LONGEST_JOINED || (piece->cpu < 1 && next->cpu < 1));
}

static void add_samples(const struct scale *scale)
{
	struct profile *profile = scale->profile;
	for (size_t i = 0; i < scale->pieces.count;) {
		struct piece piece = scale->pieces.items[i++];
		for (; i < scale->pieces.count && can_join(&piece, &scale->pieces.items[i]); i++) {
			piece.end = scale->pieces.items[i].end;
			piece.cpu += scale->pieces.items[i].cpu;
		}
		struct profile_sample sample = {
			.time = piece.start,
			.duration = piece.end - piece.start,
			.stack = piece.run ? piece.run->stack : stack_without_frames(profile, &piece),
			.thread = piece.thread,
			.in_native_code = !piece.run || piece.run->in_native_code,
		};
		uint64_t cpu = (uint64_t)MIN(piece.cpu, 0x1p62);
		profile_add_sample(profile, &sample,
				   (uint64_t[]){ piece.was_missed ? 0 : cpu, piece.run ? sample.duration : 0 });
		if (!piece.was_missed)
			continue;
		// Wall time stays where the samples put it, as in dotnet-trace.
		sample.stack = stack_without_frames(profile, &piece);
		profile_add_sample(profile, &sample, (uint64_t[]){ cpu, 0 });
	}
}

void cpu_weights_apply(struct profile *profile, const struct thread_history *const *threads, size_t count,
		       unsigned runtime_major)
{
	AUTO(scale_deinit) struct scale scale = { .profile = profile };
	scale.calls = xcalloc(profile->function_count + 1, sizeof(*scale.calls));
	VEC_FOR_EACH (frame, &profile->frames) {
		bool waits = is_known_wait(&frame->place);
		scale.calls[frame->function] =
			(struct native_call){ .waits = waits,
					      .may_block = waits || is_call_to_system(&frame->place),
					      .rate = waits ? WAITING_RATE : FIRST_NATIVE_RATE };
	}
	for (uint32_t i = 0; i < count; i++) {
		profile_thread_vec_push(
			&profile->threads,
			(struct profile_thread){ threads[i]->identity.id,
						 string_pool_add(&profile->strings, threads[i]->identity.name) });
		cut_into_pieces(&scale, i, threads[i]);
	}
	if (profile->cpu_is_estimated) {
		bool goes_by_names = calls_everything_native(&scale, runtime_major);
		if (goes_by_names)
			profile_warn(profile, "this runtime seems to mark managed code as native, so all but the "
					      "framework's waits count as CPU time, even a P/Invoke that blocks");
		VEC_FOR_EACH (piece, &scale.pieces)
			estimate(&scale, piece, goes_by_names);
	} else {
		measure_managed_rate(&scale);
		for (int round = 0; round < ROUNDS; round++)
			share_once(&scale);
		estimate_last_moments(&scale);
		find_missed_work(&scale, threads);
	}
	add_samples(&scale);
}
