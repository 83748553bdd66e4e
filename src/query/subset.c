#include "query/subset.h"

#include "analysis/members.h"

unsigned subset_parts(const struct subset *subset)
{
	unsigned parts = 0;
	VEC_FOR_EACH (within, &subset->within)
		parts |= group_by_parts(within->by);
	return parts;
}

struct error *subset_find_members(const struct subset *subset, const struct snapshot *snapshot, const bool *types,
				  uint64_t **ret)
{
	const struct survival *survival = subset->survival;
	if (!types && !survival && !subset->within.count)
		return NULL;
	TRY(members_create(snapshot, types, ret));
	if (survival)
		members_keep(*ret, snapshot, subset->only == FATE_DEAD ? survival->before : survival->after,
			     subset->only == FATE_SURVIVED);
	VEC_FOR_EACH (within, &subset->within)
		TRY(members_keep_within(*ret, snapshot, within));
	return NULL;
}

static const char *spelled_out(const struct within *within, struct answer *answer)
{
	return string_pool_format(&answer->strings, "%s=%s", group_by_names[within->by], within->name);
}

void subset_label(const struct subset *subset, struct answer *answer)
{
	if (subset->survival)
		answer_set(answer, "only", json_text(fate_names[subset->only]));
	if (!subset->within.count)
		return;
	json_t *groups = json_array();
	VEC_FOR_EACH (within, &subset->within)
		json_array_append_new(groups, json_text(spelled_out(within, answer)));
	answer_set(answer, "within", groups);
}

const char *subset_adjective(const struct subset *subset)
{
	if (!subset->survival)
		return "live";
	return subset->only == FATE_SURVIVED ? "surviving" : fate_names[subset->only];
}

const char *subset_describe(const struct subset *subset, const char *type, struct answer *answer)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append_text(&text, type ?: "");
	VEC_FOR_EACH (within, &subset->within)
		buffer_printf(&text, "%s%s %s", text.size ? " in " : "", group_by_names[within->by], within->name);
	return text.size ? answer_keep(answer, buffer_text(&text)) : NULL;
}

void subset_suggest(const struct subset *subset, const struct subject *subject, const char *command, const char *type,
		    struct answer *answer)
{
	struct subject asked = *subject;
	asked.source = subset->survival ? subset->source : subject->source;
	AUTO(drop_memory) char *start = subject_command(&asked, command, type ? "--type" : NULL, type, NULL);
	AUTO(buffer_deinit) struct buffer line = { 0 };
	buffer_append_text(&line, start);
	VEC_FOR_EACH (within, &subset->within)
		text_append_option(&line, "--within", spelled_out(within, answer));
	text_append_option(&line, "--baseline", subset->baseline);
	if (subset->survival)
		text_append_option(&line, "--only", fate_names[subset->only]);
	answer_suggest(answer, buffer_text(&line));
}
