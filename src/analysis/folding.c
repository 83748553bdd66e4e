#include "analysis/folding.h"

#include "analysis/findings/site_finding.h"
#include "analysis/stack_vote.h"

#define MOST_TOLD 1 // of the consequences, in the text
#define MOST_CONTEXTS_PER_SOCKET 3

struct pair {
	const struct history *history;
	const struct profile *stacks;
	const struct finding *cause, *effect;
};

enum relation {
	UNRELATED,
	PART,    // the effect is the framework's bookkeeping, and adds only its bytes
	SAME,    // the effect is another view of the cause, and adds only its bytes, path and stack
	FOLLOWS, // it is also named
};

static bool is_any(const struct finding *finding, const char *kinds)
{
	return known_list_has(kinds, finding->kind);
}

static enum root_kind root_kind_of(const struct pair *pair)
{
	const struct holder_tree *tree = &pair->history->tree;
	const struct named_path_vec *holders = &pair->effect->holders;
	return holders->count ? holder_root_kind(tree, holders->items[0].index) : ROOT_KIND_COUNT;
}

/** Whether the effect is a holder that is large or grows, with no mechanism of its own. */
static bool is_plain_holder(const struct pair *pair)
{
	return is_any(pair->effect, "growing-holder large-holder") && pair->effect->holders.count;
}

static bool path_has(const struct finding *finding, const char *type_prefix)
{
	if (finding->holders.count)
		VEC_FOR_EACH (step, &finding->holders.items[0].path.steps)
			if (starts_with(step->type, type_prefix))
				return true;
	return false;
}

static bool shares_holder(const struct pair *pair)
{
	VEC_FOR_EACH (own, &pair->cause->holders)
		VEC_FOR_EACH (other, &pair->effect->holders)
			if (own->index == other->index)
				return true;
	return false;
}

static bool calls(const struct pair *pair, const char *function)
{
	return stack_has_function(pair->stacks, pair->effect->stack, (const char *[]){ function, NULL });
}

/** Whether objects of a type in the finalization queue own what the effect is about. */
static bool is_owned_by_queue(const struct pair *pair)
{
	VEC_FOR_EACH (figure, &pair->cause->figures) {
		if (!figure->list || strcmp(figure->list, "queue") != 0 || figure->kind != FIGURE_TEXT)
			continue;
		AUTO(drop_memory) char *constructor = xasprintf("%s..ctor", figure->text);
		if (finding_is(pair->effect, "sockets") ? strstr(figure->text, "Socket") != NULL
		    : finding_is(pair->effect, "descriptors")
			    ? strstr(figure->text, "SafeFileHandle") && *pair->effect->next
			    : calls(pair, constructor))
			return true;
	}
	return false;
}

static enum relation follows_finalizer(const struct pair *pair)
{
	if (root_kind_of(pair) == ROOT_FINALIZATION_QUEUE || finding_is(pair->effect, "undisposed"))
		return SAME;
	bool follows = finding_is(pair->effect, "undisposed-native") ||
		       (is_any(pair->effect, "native-leak growing-stack sockets descriptors") &&
			!pair->effect->holders.count && is_owned_by_queue(pair));
	return follows ? FOLLOWS : UNRELATED;
}

static enum relation follows_threads(const struct pair *pair)
{
	const struct finding *effect = pair->effect;
	if (!pair->cause->counted.what)
		return UNRELATED;
	if (finding_is(effect, "native-leak"))
		return calls(pair, "pthread_create") || calls(pair, "_dl_allocate_tls") ||
				       calls(pair, "System.Threading.Thread.Start") ||
				       calls(pair, "System.Threading.Thread.UnsafeStart")
			       ? SAME
			       : UNRELATED;
	if (!finding_is(effect, "threads") || !effect->holders.count || effect->counted.what)
		return UNRELATED;
	// Locals belong to the threads that run their method. Thread objects and thread statics belong to any.
	const char *root = effect->holders.items[0].path.root, *method = strrchr(root, ' ');
	if (root_kind_of(pair) != ROOT_LOCAL || !method)
		return SAME;
	return stack_has_function(pair->stacks, pair->cause->stack, (const char *[]){ method + 1, NULL }) ? SAME
													  : UNRELATED;
}

static enum relation follows_starvation(const struct pair *pair)
{
	if (finding_is(pair->effect, "threads") && !pair->effect->counted.what)
		return SAME;
	if (!is_plain_holder(pair) || !path_has(pair->effect, "System.Threading.ThreadPoolWorkQueue"))
		return UNRELATED;
	// The queue can be the shortest way to what its items only use, such as a server's buffers.
	return strstr(pair->effect->name, "System.Threading.ThreadPool") ? FOLLOWS : PART;
}

/** Whether the effect is threads that run the class of the cause's objects, as each FileSystemWatcher has one. */
static bool are_their_threads(const struct pair *pair)
{
	if (pair->cause->class != CLASS_LEAK || !pair->cause->type || !finding_is(pair->effect, "threads") ||
	    !pair->effect->counted.what)
		return false;
	AUTO(drop_memory) char *own = xasprintf("%s.", pair->cause->type);
	AUTO(drop_memory) char *nested = xasprintf("%s+", pair->cause->type);
	return !pair->cause->is_users_type && (calls(pair, own) || calls(pair, nested));
}

static enum relation follows_descriptors(const struct pair *pair)
{
	if (are_their_threads(pair))
		return FOLLOWS;
	if (finding_is(pair->effect, "undisposed"))
		return !pair->cause->holders.count && strstr(pair->effect->type, "File") ? SAME : UNRELATED;
	return is_plain_holder(pair) && shares_holder(pair) ? SAME : UNRELATED;
}

/** The framework has a context for each socket, and for its other end if that is in this process too. */
static enum relation follows_sockets(const struct pair *pair)
{
	const struct finding *cause = pair->cause, *effect = pair->effect;
	const char *contexts = "static System.Net.Sockets.SocketAsyncEngine.";
	if (!effect->holders.count || !starts_with(effect->holders.items[0].path.root, contexts))
		return UNRELATED;
	if (finding_is(cause, "sockets") && is_plain_holder(pair))
		return PART;
	bool are_the_same = cause->class == CLASS_LEAK && cause->is_users_holder && finding_is(effect, "sockets") &&
			    !effect->is_users_holder && !effect->is_users_type &&
			    MOST_CONTEXTS_PER_SOCKET * finding_sockets_gained(cause) >= finding_sockets_gained(effect);
	return are_the_same ? PART : UNRELATED;
}

static enum relation follows_load_context(const struct pair *pair)
{
	const struct finding *effect = pair->effect;
	// One context that stays does not explain growth.
	if (effect->class == CLASS_LEAK && !pair->cause->counted.what)
		return UNRELATED;
	return finding_is_of_loading(effect, pair->stacks) || (effect->trend.count && shares_holder(pair)) ||
			       (is_plain_holder(pair) && path_has(effect, "System.Reflection.LoaderAllocator"))
		       ? SAME
		       : UNRELATED;
}

static bool is_induced(const struct finding *finding)
{
	VEC_FOR_EACH (figure, &finding->figures)
		if (strcmp(figure->key, "induced_gcs") == 0)
			return figure->integer;
	return false;
}

/** The GC's work and its spare room grow with the heap. */
static enum relation follows_leak(const struct pair *pair)
{
	const struct history *history = pair->history;
	const struct finding *leak = pair->cause, *effect = pair->effect;
	if (leak->class != CLASS_LEAK || !leak->holders.count || !is_any(effect, "fragmentation gc-time gc-slack"))
		return UNRELATED;
	if (effect->holders.count &&
	    holder_is_under(&history->tree, effect->holders.items[0].index, leak->holders.items[0].index))
		return FOLLOWS;
	bool is_most = finding_bytes(leak) >= history->moments[history->count - 1].live_bytes / 2;
	return is_most && !effect->holders.count && !is_induced(effect) ? FOLLOWS : UNRELATED;
}

static const struct rule {
	const char *causes; // kinds, or NULL for any
	enum relation (*relate)(const struct pair *pair);
} rules[] = {
	{ "blocked-finalizer", follows_finalizer },
	{ "starvation blocked-pool", follows_starvation },
	{ "threads", follows_threads },
	{ "descriptors", follows_descriptors },
	{ "sockets growing-holder", follows_sockets },
	{ "stuck-load-context", follows_load_context },
	{ NULL, follows_leak },
};

/** @growth in the effect's window, as it would be in the cause's. */
static int64_t rescale(int64_t growth, const struct finding *effect, const struct finding *cause)
{
	if (effect->window <= 0 || cause->window <= 0)
		return growth;
	return (int64_t)MIN((double)growth * (double)cause->window / (double)effect->window,
			    (double)MEMORY_MAP_MOST_BYTES);
}

static void take_growth(struct finding *cause, const struct finding *effect)
{
	cause->window = cause->window ?: effect->window;
	cause->is_steady |= effect->class == CLASS_LEAK;
	cause->native_growth += rescale(effect->native_growth, effect, cause);
	if (effect->account != ACCOUNT_MANAGED && effect->trend.count) {
		int64_t growth = rescale(MAX(trend_growth(&effect->trend), 0), effect, cause);
		cause->native_growth += growth;
		cause->bytes += (uint64_t)growth;
	} else if (effect->holders.count && effect->trend.count && !cause->trend.count) {
		cause->trend = effect->trend;
	} else if (effect->holders.count && effect->trend.count == cause->trend.count) {
		for (unsigned i = 0; i < cause->trend.count; i++)
			tally_add(&cause->trend.held[i], &effect->trend.held[i]);
	}
}

static void name_consequence(struct finding *cause, const struct finding *effect, struct string_pool *strings)
{
	unsigned row = cause->consequence_count++;
	figure_vec_push(&cause->figures,
			(struct figure){ "kind", "consequences", row, FIGURE_TEXT, .text = effect->kind });
	figure_vec_push(&cause->figures,
			(struct figure){ "title", "consequences", row, FIGURE_TEXT, .text = effect->title });
	figure_vec_push(&cause->figures, (struct figure){ "bytes", "consequences", row, FIGURE_INTEGER,
							  .integer = (int64_t)finding_bytes(effect) });
	if (row < MOST_TOLD)
		text_vec_push(&cause->evidence,
			      string_pool_format(strings, "This follows from it: %s.", effect->title));
}

/** Takes over what @effect has that @cause lacks, and frees the rest. */
static void absorb(struct finding *cause, struct finding *effect, enum relation relation, struct string_pool *strings)
{
	take_growth(cause, effect);
	cause->makes_gaps |= finding_is(effect, "fragmentation") && effect->holders.count;
	if (relation == FOLLOWS)
		name_consequence(cause, effect, strings);
	if (relation == SAME && effect->class == CLASS_LEAK && finding_is(cause, "blocked-finalizer"))
		cause->class = CLASS_LEAK;
	if (!cause->counted.what && effect->class == CLASS_LEAK && is_any(effect, "sockets descriptors"))
		cause->counted = effect->counted;
	if (relation != PART && !cause->holders.count && effect->holders.count) {
		cause->holders = effect->holders;
		effect->holders = (struct named_path_vec){ 0 };
	}
	if (relation == SAME && effect->stack != STACK_NONE &&
	    (cause->stack == STACK_NONE || (cause->stack_is_guessed && !effect->stack_is_guessed))) {
		cause->stack = effect->stack;
		cause->stack_is_guessed = effect->stack_is_guessed;
		cause->objects = effect->objects;
	}
	if (relation != PART && !cause->values.count) {
		text_vec_deinit(&cause->values);
		cause->values = effect->values;
		effect->values = (struct text_vec){ 0 };
	}
	finding_deinit(effect);
}

/** Moves the effects of finding *@index out of @effects, which may be the list that it is in. */
static void fold_into(struct diagnosis *diagnosis, struct pair *pair, const struct rule *rule, size_t *index,
		      struct finding_vec *effects)
{
	bool is_own_list = effects == &diagnosis->findings;
	for (size_t i = 0; i < effects->count;) {
		pair->cause = &diagnosis->findings.items[*index];
		pair->effect = &effects->items[i];
		enum relation relation = pair->cause == pair->effect ? UNRELATED : rule->relate(pair);
		if (relation == UNRELATED) {
			i++;
			continue;
		}
		struct finding effect = finding_vec_take(effects, &effects->items[i]);
		*index -= is_own_list && i < *index;
		absorb(&diagnosis->findings.items[*index], &effect, relation, &diagnosis->strings);
	}
}

void diagnosis_fold(struct diagnosis *diagnosis, const struct history *history)
{
	struct pair pair = { .history = history, .stacks = diagnosis_stacks(diagnosis) };
	for (const struct rule *rule = rules; rule < rules + ARRAY_LENGTH(rules); rule++) {
		for (size_t i = 0; i < diagnosis->findings.count; i++) {
			if (rule->causes && !is_any(&diagnosis->findings.items[i], rule->causes))
				continue;
			fold_into(diagnosis, &pair, rule, &i, &diagnosis->findings);
			fold_into(diagnosis, &pair, rule, &i, &diagnosis->other_growth);
		}
	}
}
