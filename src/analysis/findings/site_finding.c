// Code that holds more and more memory: native blocks, mappings, or objects where no snapshot names their holder.
#include "analysis/findings/site_finding.h"

#include "analysis/stack_vote.h"

struct finding site_finding_make(const struct site_evidence *evidence, const struct trend *trend, uint32_t stack)
{
	return (struct finding){
		.trend = *trend,
		.window = trend->times[trend->count - 1] - trend->times[0],
		.stack = stack_copier_copy(evidence->copier, stack),
	};
}

const char *describe_frame(struct string_pool *strings, const struct profile *profile, uint32_t stack)
{
	const struct frame *frame = &profile_innermost(profile, stack)->place;
	if (frame->file)
		return string_pool_format(strings, "%s (%s:%u)", frame->function, frame_file_name(frame), frame->line);
	if (!*frame->assembly || frame_is_generated(frame))
		return string_pool_add(strings, frame->function);
	if (strcmp(frame->function, FRAME_UNRESOLVED) == 0)
		return string_pool_format(strings, "code in %s", frame->assembly);
	return string_pool_format(strings, "%s (in %s)", frame->function, frame->assembly);
}

const char *describe_own_frame(struct string_pool *strings, const struct profile *profile, uint32_t stack)
{
	uint32_t own = stack_from_own(profile, stack);
	return describe_frame(strings, profile, own == STACK_NONE ? stack : own);
}

/** The user's C# line above a library's frame, or STACK_NONE. */
static uint32_t find_caller(const struct profile *profile, uint32_t stack)
{
	if (!frame_is_in_library(&profile_innermost(profile, stack)->place))
		return STACK_NONE;
	while ((stack = stack_from_own(profile, stack)) != STACK_NONE &&
	       frame_is_in_library(&profile_innermost(profile, stack)->place))
		stack = profile->stacks.items[stack].caller;
	return stack;
}

/** The framework's function that the user's code at @own called, if it is one with a name. */
static const char *find_callee(const struct profile *profile, uint32_t stack, uint32_t own)
{
	const char *callee = NULL;
	for (; stack != own; stack = profile->stacks.items[stack].caller)
		if (strcmp(profile_innermost(profile, stack)->place.function, FRAME_UNRESOLVED) != 0)
			callee = profile_innermost(profile, stack)->place.function;
	return callee;
}

static const char *advise(const struct site_grower *grower, enum account account, bool has_callee)
{
	if (grower->is_runtimes)
		return "The runtime takes this memory for itself, as it does for each handle, dynamic method or "
		       "generic type. Look for what this line makes anew each time.";
	if (account == ACCOUNT_MMAP)
		return "Unmap each mapping when it is no longer needed: with munmap, or by disposing the object that "
		       "owns it.";
	if (has_callee)
		return "Free what this call returns, or dispose it. The GC does not see native memory, so an object "
		       "that is left to its finalizer can keep it for long.";
	return "Free each block on every path. If the library hands it to its caller, call the library's function that "
	       "releases it, best from a SafeHandle.";
}

static void explain_native(const struct site_evidence *evidence, const struct site_grower *grower,
			   struct finding *finding)
{
	const struct profile *profile = evidence->activity->stacks;
	const struct site *site = &evidence->activity->sites.items[grower->site];
	uint32_t caller = find_caller(profile, grower->cause);
	const char *callee = frame_is_in_library(&profile_innermost(profile, grower->cause)->place) ||
					     stack_from_own(profile, site->stack) != grower->cause
				     ? NULL
				     : find_callee(profile, site->stack, grower->cause);
	AUTO(buffer_deinit) struct buffer title = { 0 };
	if (callee)
		buffer_printf(&title, "%s, called from %s,", callee, finding->name);
	else if (caller != STACK_NONE)
		buffer_printf(&title, "%s, called from %s,", finding->name,
			      describe_frame(evidence->strings, profile, caller));
	else
		buffer_append_text(&title, finding->name);
	buffer_append_text(&title, site->account == ACCOUNT_MMAP ? " maps memory that is not unmapped"
								 : " takes memory from malloc that is not freed");
	finding->kind = "native-leak";
	finding->title = string_pool_add(evidence->strings, buffer_text(&title));
	finding->advice = advise(grower, site->account, callee);
	// The user's code calls neither the runtime's native library nor, as a rule, malloc itself.
	bool is_direct = callee ? starts_with(callee, "SystemNative_") : site->stack == grower->cause;
	if (is_direct && !frame_is_in_library(&profile_innermost(profile, grower->cause)->place) &&
	    *evidence->activity->process.runtime)
		text_vec_push(&finding->evidence, "The JIT may have inlined methods into that line. A run with "
						  "DOTNET_TieredPGO=0 inlines fewer.");
}

struct finding explain_site_grower(const struct site_evidence *evidence, const struct site_grower *grower)
{
	const struct site *site = &evidence->activity->sites.items[grower->site];
	struct finding finding = site_finding_make(evidence, &grower->trend, site->stack);
	finding.account = site->account;
	finding.sample_interval = evidence->activity->accounts[site->account].sample_interval;
	finding.name = describe_frame(evidence->strings, evidence->activity->stacks, grower->cause);
	finding.is_undecided = grower->verdict != SITE_LEAKS;
	if (grower->verdict == SITE_NOT_RESIDENT)
		finding.doubt =
			"resident memory did not grow with it: its blocks are never written, or are freed by a call "
			"that was bound before the attach";
	if (grower->verdict == SITE_MAY_BE_GARBAGE)
		finding.doubt = "no GC has shown whether those objects are alive; snapshots would";
	if (site->account != ACCOUNT_MANAGED) {
		explain_native(evidence, grower, &finding);
		return finding;
	}
	finding.kind = "growing-stack";
	finding.type = string_pool_add(evidence->strings, site->type);
	finding.title = string_pool_format(evidence->strings, "%s allocates %s objects that are not collected",
					   finding.name, site->type);
	finding.advice =
		evidence->history->gcs.full
			? "It takes snapshots to name the field that holds them."
			: "It takes snapshots to name the field that holds them. No full GC ran, so they may also be "
			  "dead in the oldest generation.";
	return finding;
}

/** Whether @function is a method of the class that the holder @name is a field of. */
static bool is_of_holders_class(const char *name, const char *function)
{
	name = strrchr(name, ' ') ? strrchr(name, ' ') + 1 : name;
	const char *field = strrchr(name, '.');
	return field && strncmp(function, name, (size_t)(field - name) + 1) == 0;
}

void finding_guess_stack(const struct site_evidence *evidence, struct finding *finding)
{
	const struct profile *profile = evidence->activity->stacks;
	const struct site_history *history = evidence->history;
	if (finding->stack != STACK_NONE || !finding->type)
		return;
	// A small object is seldom sampled, but what its constructor allocates may be.
	AUTO(drop_memory) char *constructor = xasprintf("%s..ctor", finding->type);
	AUTO(stack_vote_deinit) struct stack_vote vote = { .profile = profile };
	for (uint32_t index = 0; index < history->latest.sites.count; index++) {
		const struct site *site = &evidence->activity->sites.items[index];
		if (site->account != ACCOUNT_MANAGED ||
		    (strcmp(site->type, finding->type) != 0 &&
		     !(finding->is_users_type &&
		       stack_has_function(profile, site->stack, (const char *[]){ constructor, NULL }))))
			continue;
		int64_t allocated = history->latest.sites.items[index].allocated;
		int64_t lately = site_allocated_lately(history, index);
		bool is_near = is_of_holders_class(finding->name, stack_own_frame(profile, site->stack)->function);
		stack_vote_add(&vote, site->stack, lately > 0 ? 1 + is_near : 0, lately > 0 ? lately : allocated);
	}
	finding->stack = stack_copier_copy(evidence->copier, stack_vote_winner(&vote));
	finding->stack_is_guessed = finding->stack != STACK_NONE;
}
