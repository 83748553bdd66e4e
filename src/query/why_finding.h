// One finding of `why`, for people and in JSON.
#pragma once

#include "query/why.h"

json_t *why_finding_as_json(const struct why_question *question, const struct finding *finding);
void why_set_limit(json_t *json, const struct limit *limit);

/** In full is these three in turn. Each ends in a blank line. */
void why_say_in_words(const struct why_question *question, const struct finding *finding, struct answer *answer);
void why_show_path(const struct finding *finding, struct answer *answer);
void why_show_stack(const struct why_question *question, const struct finding *finding, struct answer *answer);
void why_say_in_full(const struct why_question *question, const struct finding *finding, struct answer *answer);

void why_say_in_brief(const struct why_question *question, const struct finding *finding, struct answer *answer);

/** What to run to learn more of @finding, which may be NULL. The caller frees it. */
NEVER_NULL char *why_next_command(const struct why_question *question, const struct finding *finding);

/** @start, which it frees, and then "--" and the command that was launched. The caller frees it. */
NEVER_NULL char *why_launch_command(const struct why_question *question, char *start);

/** Before the growth of a finding that has a doubt. Snapshots measure it, whereas stacks only suggest it. */
static inline const char *why_doubted_verb(const struct finding *finding)
{
	return finding->holders.count ? "holds" : "seems to hold";
}
