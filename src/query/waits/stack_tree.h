// Groups of like stacks, as an answer shows them: a tree in text, `groups` in JSON, and a row each in CSV.
#pragma once

#include "model/frame.h"
#include "query/answer.h"

struct stack_group {
	uint64_t count;
	struct frame_vec frames; // innermost first
	size_t inlined;          // one more than the index of a frame that is known only from its task, or 0
	struct u32_vec thread_ids;
	const char *state, *description;
	const char *exception; // its type and perhaps its message, or NULL
	bool stuck;
	json_t *json; // the keys that only its question knows; owned
};
DEFINE_VEC(stack_group_vec, struct stack_group);

void stack_groups_deinit(struct stack_group_vec *groups);

struct stack_tree_options {
	const char *heading; // of the counts
	size_t omitted;      // groups that --top cut off
	bool all_frames;
};

MUST_USE struct error *answer_show_stacks(struct answer *answer, const struct stack_group_vec *groups,
					  const struct stack_tree_options *options);

/** { function, assembly, file, line, framework }. */
json_t *frame_as_json(const struct frame *frame);
