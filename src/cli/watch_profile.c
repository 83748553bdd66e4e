#include "cli/watch_profile.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "cli/watch_fleet.h"
#include "export/profile_export.h"

#define KIND "kind"
#define CONTAINER "container_id"
#define NAME "the profile"
#define SERVED_ACCOUNTS (ACCOUNT_MALLOC + 1) // mmap would count both of them again

// As in Go's heap profile, which is what scrapers expect.
static const enum cost costs[] = { COST_ALLOCATED_COUNT, COST_ALLOCATED_BYTES, COST_LIVE_COUNT, COST_LIVE_BYTES };

static const char *label_of(const struct watched *target, const char *key)
{
	for (size_t i = 0; i < target->labels.count; i += 2)
		if (strcmp(target->labels.items[i], key) == 0)
			return target->labels.items[i + 1];
	return "";
}

static bool matches(const struct request *filter, const struct watched *target)
{
	VEC_FOR_EACH (wanted, &filter->parameters) {
		size_t length = strlen(wanted->value) + (strcmp(wanted->name, CONTAINER) != 0);
		if (strcmp(wanted->name, KIND) != 0 &&
		    strncmp(label_of(target, wanted->name), wanted->value, length) != 0)
			return false;
	}
	return target->meter;
}

static bool has_profile(const struct watched *target)
{
	return target->meter && target->shift && watch_shift_is_recording(target->shift);
}

static struct error *check_parameter(const struct parameter *parameter)
{
	static const char *const names[] = { "name", "pid", CONTAINER, "pod_uid", KIND };
	bool is_known = false;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		is_known |= strcmp(parameter->name, names[i]) == 0;
	if (strcmp(parameter->name, "seconds") == 0)
		return error_hint(error_usage("a profile covers all the time since its recorder began"),
				  "Leave out `seconds`. For a difference, fetch two and give one to pprof as -base.");
	if (!is_known)
		return error_hint(error_usage("a profile has no parameter '%s'", parameter->name),
				  "It takes name, pid, " CONTAINER ", pod_uid and " KIND ".");
	if (!*parameter->value)
		return error_hint(error_usage("the parameter %s is empty", parameter->name), "Give it a value.");
	if (strcmp(parameter->name, KIND) == 0 && strcmp(parameter->value, account_name(ACCOUNT_MANAGED)) != 0 &&
	    strcmp(parameter->value, account_name(ACCOUNT_MALLOC)) != 0)
		return error_hint(error_usage(KIND " cannot be '%s'", parameter->value), "Choose managed or malloc.");
	return NULL;
}

struct error *profile_question_init(struct profile_question *question, const struct watch *watch,
				    const struct request *request, enum cost cost)
{
	*question = (struct profile_question){ .cost = cost };
	bool names_process = false, is_followed = false, is_recorded = false;
	VEC_FOR_EACH (parameter, &request->parameters) {
		TRY(check_parameter(parameter));
		names_process |= strcmp(parameter->name, KIND) != 0;
		parameter_vec_push(&question->filter.parameters,
				   (struct parameter){ xstrdup(parameter->name), xstrdup(parameter->value) });
	}
	VEC_FOR_EACH (target, &watch->targets) {
		is_followed |= matches(&question->filter, target);
		is_recorded |= matches(&question->filter, target) && has_profile(target);
	}
	if (!names_process || is_recorded)
		return NULL;
	if (!is_followed)
		return error_hint(error_not_found("no such process is followed"),
				  "heapwhy_process_info in /metrics lists those that are.");
	return error_hint(error_not_found("that process has no recorder, and so no profile"),
			  "It gets one when it grows. For one at once, start it with " WATCH_VARIABLE
			  "=record, or the watch with --record-all.");
}

void profile_question_deinit(struct profile_question *question)
{
	request_deinit(&question->filter);
}

void watch_profile_ask(const struct watch *watch)
{
	VEC_FOR_EACH (target, &watch->targets)
		if (has_profile(target))
			totals_ask(target->shift->turn);
}

bool watch_profile_is_ready(const struct watch *watch)
{
	VEC_FOR_EACH (target, &watch->targets)
		if (has_profile(target) && !totals_are_given(target->shift->turn))
			return false;
	return true;
}

DEFINE_VEC(label_set_vec, struct text_vec);

struct merger {
	struct profile *profile;
	struct label_set_vec label_sets;
};

static void merger_deinit(struct merger *merger)
{
	profile_destroy(merger->profile);
	VEC_FOR_EACH (labels, &merger->label_sets)
		text_vec_deinit(labels);
	label_set_vec_deinit(&merger->label_sets);
}

static uint32_t add_label_set(struct merger *merger, const struct watched *target, enum account account)
{
	struct text_vec *labels = label_set_vec_push(&merger->label_sets, (struct text_vec){ 0 });
	VEC_FOR_EACH (text, &target->labels)
		text_vec_push(labels, *text);
	text_vec_push(labels, KIND);
	text_vec_push(labels, account_name(account));
	return (uint32_t)merger->label_sets.count - 1;
}

/** The type is the innermost frame and no label, since a store makes a series of each label's value. */
static void add_account(struct merger *merger, const struct watched *target, struct allocations *allocations,
			enum account account)
{
	const struct activity *activity = allocations->activity;
	AUTO(stack_copier_deinit) struct stack_copier copier = { .from = activity->stacks, .to = merger->profile };
	uint32_t labels = add_label_set(merger, target, account);
	bool has_lifetimes = activity->accounts[account].has_lifetimes;
	for (uint32_t index = 0; index < activity->sites.count; index++) {
		const struct site *site = &activity->sites.items[index];
		const int64_t *sums = allocations_of(allocations, index);
		if (site->account != account || sums[MEASURE_ALLOCATED_BYTES] <= 0)
			continue;
		const uint64_t values[] = { whole_count(sums[MEASURE_ALLOCATED_COUNT]), sums[MEASURE_ALLOCATED_BYTES],
					    has_lifetimes ? whole_count(sums[MEASURE_LIVE_COUNT]) : 0,
					    has_lifetimes ? MAX(sums[MEASURE_LIVE_BYTES], 0) : 0 };
		uint32_t stack = stack_copier_copy(&copier, site->stack);
		const struct frame type = { .function = site->type, .assembly = "" };
		if (*site->type)
			stack = profile_add_stack(merger->profile, stack,
						  profile_add_frame(merger->profile, &type, ""));
		profile_add_sample(merger->profile, &(struct profile_sample){ .stack = stack, .thread = labels },
				   values);
	}
}

static struct error *add_process(struct merger *merger, const struct watched *target, const char *kind)
{
	AUTO(allocations_deinit) struct allocations allocations = { 0 };
	TRY(totals_read(target->shift->turn, target->shift->totals, &allocations));
	for (enum account account = 0; account < SERVED_ACCOUNTS; account++)
		if (!kind || strcmp(kind, account_name(account)) == 0)
			add_account(merger, target, &allocations, account);
	VEC_FOR_EACH (warning, &allocations.activity->stacks->warnings)
		profile_warn(merger->profile, "pid %s: %s", label_of(target, "pid"), *warning);
	return NULL;
}

static struct error *encode(const struct merger *merger, enum cost cost, struct buffer *out)
{
	AUTO(drop_fd) int file = memfd_create("profile", MFD_CLOEXEC);
	if (file < 0)
		return error_os(errno, "making " NAME);
	AUTO(profile_export_deinit)
	struct profile_export export = { merger->profile, cost, file, NAME, .label_sets = merger->label_sets.items };
	TRY(pprof_write(&export));
	off_t end = lseek(file, 0, SEEK_END);
	size_t size = (size_t)MAX(end, 0);
	out->size += file_read_at(file, buffer_reserve(out, size), size, 0);
	return NULL;
}

struct error *watch_profile_write(const struct watch *watch, const struct profile_question *question,
				  struct buffer *out)
{
	AUTO(merger_deinit) struct merger merger = { .profile = profile_create(costs, ARRAY_LENGTH(costs)) };
	merger.profile->process_name = ".NET";
	merger.profile->started_at = clock_wall();
	AUTO(drop_error) struct error *failure = NULL;
	VEC_FOR_EACH (target, &watch->targets) {
		if (!has_profile(target) || !matches(&question->filter, target))
			continue;
		struct error *error = add_process(&merger, target, request_value(&question->filter, KIND));
		if (!error)
			continue;
		error_destroy(failure);
		failure = error_wrap(error, "pid %s is missing", label_of(target, "pid"));
		profile_warn(merger.profile, "%s", failure->message);
	}
	if (failure && !merger.label_sets.count)
		return TAKE(failure);
	profile_warn(merger.profile, merger.label_sets.count
					     ? "estimated from samples, of what was allocated since each recorder began"
					     : "no process has a recorder just now");
	return encode(&merger, question->cost, out);
}
