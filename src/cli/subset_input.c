#include "cli/subset_input.h"

#include "analysis/type_name.h"
#include "cli/input.h"

struct error *arguments_read_within(const struct arguments *arguments, struct within_vec *ret)
{
	VEC_FOR_EACH (text, &arguments->within) {
		const char *equals = strchr(*text, '=');
		if (!equals)
			return error_hint(error_usage("--within needs GROUP=NAME, not '%s'", *text),
					  "NAME is a row of `heapwhy heap --by GROUP`, as in namespace=Shop.");
		AUTO(drop_memory) char *grouping = xstrndup(*text, (size_t)(equals - *text));
		unsigned by = GROUP_BY_TYPE;
		TRY(arguments_choose("the group of --within", grouping, group_by_names, GROUP_BY_COUNT, &by));
		within_vec_push(ret, (struct within){ by, equals + 1 });
	}
	return NULL;
}

static struct error *error_alone(void)
{
	return error_usage("--baseline and --only go together");
}

struct error *arguments_refuse_growth(const struct arguments *arguments)
{
	return arguments->baseline && !arguments->only ? error_alone() : NULL;
}

static struct error *load_both(struct subset_input *input, const struct arguments *arguments, unsigned parts,
			       struct answer *answer)
{
	const char *source = arguments_operand(arguments, 0);
	bool of_dead = input->subset.only == FATE_DEAD;
	struct input *before = of_dead ? &input->input : &input->other;
	struct input *after = of_dead ? &input->other : &input->input;
	TRY(input_load(before, arguments, arguments->baseline, PART_IDENTITY | (of_dead ? parts : 0)));
	if (before->snapshot->identity.series)
		TRY(input_load(after, arguments, source, PART_IDENTITY | (of_dead ? 0 : parts)));
	if (!after->snapshot || !identity_is_shared(&before->snapshot->identity, &after->snapshot->identity))
		return error_no_identity(arguments->baseline, source, arguments->type);
	TRY(survival_init(&input->survival, before->snapshot, after->snapshot));
	input->subset.survival = &input->survival;
	input->subset.source = source;

	answer_warn_of(answer, input->other.snapshot, input->other.subject.source);
	AUTO(drop_memory) bool *types = type_pattern_match(after->snapshot, arguments->type);
	object_fates_label(&input->survival, types, answer);
	// One that is borrowed may have lent the survival, and takes no more memory for staying.
	if (!input->other.loan.item)
		input_deinit(&input->other);
	return NULL;
}

struct error *subset_input_load(struct subset_input *input, const struct arguments *arguments, unsigned parts,
				struct answer *answer)
{
	unsigned only = FATE_ANY;
	TRY(arguments_choose("--only", arguments->only, fate_names, FATE_COUNT, &only));
	if (arguments->only && !arguments->baseline)
		return error_alone();
	input->subset.only = only;
	input->subset.baseline = arguments->baseline;
	TRY(arguments_read_within(arguments, &input->subset.within));
	parts |= subset_parts(&input->subset);
	return arguments->only ? load_both(input, arguments, parts, answer)
			       : input_load(&input->input, arguments, arguments_operand(arguments, 0), parts);
}

void subset_input_deinit(struct subset_input *input)
{
	survival_deinit(&input->survival);
	within_vec_deinit(&input->subset.within);
	input_deinit(&input->input);
	input_deinit(&input->other);
}
