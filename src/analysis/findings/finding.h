// A finding says in words what takes memory or does harm, and what to do about it. Each has a file in this folder.
// Those that explain a growing holder have a row in the list of finding.c; for the others see inspection.h.
#pragma once

#include "analysis/growth.h"
#include "analysis/paths.h"
#include "model/activity.h"

/** One holder's grip on the objects of a leak. */
struct hold {
	uint32_t holder;
	uint32_t subject;      // as in struct grower
	uint64_t count, bytes; // of the subject's objects
};
DEFINE_VEC(hold_vec, struct hold);

/** Objects that grow together. */
struct suspect {
	struct hold_vec holds; // at least one; the first leads
	struct trend trend;
	bool is_undecided; // as in struct grower
};
DEFINE_VEC(suspect_vec, struct suspect);

struct named_path {
	const char *holder; // "Shop.Cache._orders"
	struct path path;
	uint32_t index; // of that holder in the history's tree
};
DEFINE_VEC(named_path_vec, struct named_path);

/** Things that grow with a finding, or in place of its memory. */
struct counted {
	const char *what; // "sockets", "assemblies", or NULL
	uint64_t before, now;
};

enum finding_class {
	CLASS_LEAK,    // the only one that makes the verdict a leak
	CLASS_SUSPECT, // a holder that is large or has grown, where that does not prove a leak
	CLASS_CAUSE,   // explains memory or harm, but is no leak
	CLASS_WASTE,   // always last
};

/** Outranks any number of bytes. */
enum harm {
	HARM_NONE,
	HARM_SLOWS,
	HARM_HANGS,
	HARM_KILLED,
};

enum figure_kind {
	FIGURE_INTEGER,
	FIGURE_REAL,
	FIGURE_TEXT,
	FIGURE_TRUTH, // in `integer`
};

/** One more key in a finding's JSON. With `list`, it is a key of object `row` in the array of that name. */
struct figure {
	const char *key, *list;
	unsigned row;
	enum figure_kind kind;
	union {
		int64_t integer;
		double real;
		const char *text;
	};
};
DEFINE_VEC(figure_vec, struct figure);

enum limit_kind {
	LIMIT_NONE,
	LIMIT_CONTAINER,
	LIMIT_GC,
	LIMIT_MACHINE,
	LIMIT_DESCRIPTORS,
};

struct limit {
	enum limit_kind kind;
	uint64_t size;  // in bytes, or descriptors
	double seconds; // until it is reached
};

#define MOST_NEXT_WORDS 6

struct finding {
	const char *kind; // for scripts: "growing-holder"
	enum finding_class class;
	enum harm harm;
	const char *name; // of the first holder, or else of the code or the things that grow
	const char *title, *advice;
	const char *doubt;   // why growth that has the shape of a leak is not called one, or NULL
	const char *handler; // the method that the held delegates call, or NULL
	const char
		*type; // of its objects, as a rule those at the end of the first path; NULL if it is not about objects
	const char *objects; // the same in words: "Shop.Order objects" or "calls of Shop.Worker.Run"
	bool is_users_type, is_users_holder, is_undecided;
	struct named_path_vec holders; // the first leads. None, unless it comes from snapshots

	enum account account;
	uint64_t bytes;           // that it explains, if it has no trend
	struct trend trend;       // without samples if it is not about growth
	int64_t window;           // from the trend's first sample to its last, or 0 if that is not known
	uint64_t sample_interval; // unless 0, the trend is an estimate, as in struct account_facts
	int64_t native_growth;    // of the native memory that its objects own
	bool makes_gaps;          // the GC cannot use the room between its objects
	struct counted counted;
	bool is_steady; // it is no leak, but what follows from it grows like one
	struct limit limit;
	unsigned consequence_count;

	uint32_t stack;            // that allocated it, among the diagnosis's; or STACK_NONE
	bool stack_is_guessed;     // it allocates such objects, but none of these was sampled
	const char *stack_heading; // for a stack that did not allocate it: "The finalizer thread is at:"

	struct text_vec evidence; // short sentences with figures, for the first screen
	bool repeats_another;     // its holders and stack are those of a later finding, whose text shows them
	struct text_vec values;   // samples of the target's data, only if those were asked for
	struct figure_vec figures;
	// The command that tells more, and what follows its SOURCE: { "heap", "--dead" }. Without, `why` chooses one.
	const char *next[MOST_NEXT_WORDS];
};
DEFINE_VEC(finding_vec, struct finding);

#define FINDING_SET_NEXT(finding, ...) \
	memcpy((finding)->next, (const char *[MOST_NEXT_WORDS]){ __VA_ARGS__ }, sizeof((finding)->next))

/** In a single snapshot, all of it counts. */
static inline int64_t finding_growth(const struct finding *finding)
{
	if (finding->trend.count == 1)
		return (int64_t)finding->trend.held[0].used;
	return (finding->trend.count ? MAX(trend_growth(&finding->trend), 0) : 0) + finding->native_growth;
}

/** What it holds or explains now. */
static inline uint64_t finding_bytes(const struct finding *finding)
{
	return finding->trend.count ? finding->trend.held[finding->trend.count - 1].bytes : finding->bytes;
}

static inline bool finding_is(const struct finding *finding, const char *kind)
{
	return strcmp(finding->kind, kind) == 0;
}

static inline uint64_t finding_sockets_gained(const struct finding *finding)
{
	bool has_sockets = finding->counted.what && strcmp(finding->counted.what, "sockets") == 0;
	return has_sockets ? finding->counted.now - finding->counted.before : 0;
}

#define ADVICE_FOR_USERS_HOLDER "Find the code that adds to it. Remove what is no longer needed, or give it a limit."

struct evidence {
	const struct growth *growth;
	const struct assigned_heap *heap; // the last
	enum growth_test test;
	const struct census *first, *last;
	uint32_t threads_before, threads_now;
	struct origin_baseline *baseline;
	struct string_pool *strings; // for the finding's text
};

struct finding finding_explain(const struct evidence *evidence, const struct suspect *suspect);
void finding_deinit(struct finding *finding);

/** Takes @finding out of @findings, and leaves it to the caller. */
struct finding finding_vec_take(struct finding_vec *findings, struct finding *finding);
void finding_vec_drop(struct finding_vec *findings, struct finding *finding);

/** Sets the kind, title and advice of @finding, which has the rest, if it recognises @suspect. */
typedef bool finding_explainer(const struct evidence *evidence, const struct suspect *suspect, struct finding *finding);
finding_explainer explain_timer_queue, explain_token_registrations, explain_keeper, explain_event,
	explain_load_contexts, explain_threads, explain_async_locals, explain_sockets, explain_growing_holder;

/** The highest holder from @hold's holder down to its subject whose type is part of @mechanism, or HOLDER_NONE. */
uint32_t hold_find_mechanism(const struct holder_tree *tree, const struct hold *hold, enum known_mechanism mechanism);

/** What a holder does with its objects: "keeps filling with", "has gained" or "holds". */
const char *finding_verb(const struct evidence *evidence);
/** See `objects` in struct finding. */
const char *finding_describe_objects(const struct evidence *evidence, const char *type);

/** The open sockets of @trend, if they are clearly more than at its start. */
struct counted count_sockets(const struct trend *trend);
