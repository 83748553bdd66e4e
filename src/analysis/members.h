// Some of a snapshot's objects, as a bitset by node in a big array.
//
// The members that a question is narrowed to may include dead objects: whoever counts them leaves those out.
#pragma once

#include "base/bitset.h"
#include "model/snapshot.h"

/** The objects of @types, which is by type index, or NULL for all. */
MUST_USE struct error *members_create(const struct snapshot *snapshot, const bool *types, uint64_t **ret);

/** Keeps the members that are in @other, or those that are not. */
void members_keep(uint64_t *members, const struct snapshot *snapshot, const uint64_t *other, bool if_in_other);

/** Keeps the members whose @key, which is by node, has @is_kept set. */
MUST_USE struct error *members_keep_keys(uint64_t *members, const struct snapshot *snapshot, const uint32_t *key,
					 const bool *is_kept);

#define MEMBER_WORDS_PER_TASK ((size_t)1 << 12)

/** For a parallel loop over the members. */
static inline size_t members_task_count(const struct snapshot *snapshot)
{
	return bitset_words(snapshot->graph.node_count) / MEMBER_WORDS_PER_TASK + 1;
}

struct member_cursor {
	const uint64_t *set;
	size_t next_word, end_word;
	uint64_t bits; // those of the word before `next_word` that are still to come
};

static inline uint32_t member_cursor_next(struct member_cursor *cursor)
{
	while (!cursor->bits) {
		if (cursor->next_word >= cursor->end_word)
			return NODE_NONE;
		cursor->bits = cursor->set[cursor->next_word++];
	}
	uint32_t node = (uint32_t)(cursor->next_word - 1) * 64 + (uint32_t)__builtin_ctzll(cursor->bits);
	cursor->bits &= cursor->bits - 1;
	return node;
}

// NOLINTBEGIN(bugprone-macro-parentheses): @node is a name
#define FOR_EACH_MEMBER_IN_WORDS(node, members, first, end)                                              \
	for (struct member_cursor cursor_ = { members, first, end, 0 }; cursor_.set; cursor_.set = NULL) \
		for (uint32_t node; (node = member_cursor_next(&cursor_)) != NODE_NONE;)
// NOLINTEND(bugprone-macro-parentheses)

/** Declares @node as each member in turn, in rising order. */
#define FOR_EACH_MEMBER(node, members, node_count) FOR_EACH_MEMBER_IN_WORDS(node, members, 0, bitset_words(node_count))

#define FOR_EACH_MEMBER_OF_TASK(node, members, node_count, task)              \
	FOR_EACH_MEMBER_IN_WORDS(node, members, (task)*MEMBER_WORDS_PER_TASK, \
				 MIN(((task) + 1) * MEMBER_WORDS_PER_TASK, bitset_words(node_count)))
