#include "analysis/members.h"

#include "base/big_array.h"
#include "base/parallel.h"

struct error *members_create(const struct snapshot *snapshot, const bool *types, uint64_t **ret)
{
	uint32_t count = snapshot->graph.node_count;
	TRY(BIG_ARRAY_CREATE(ret, bitset_words(count)));
	memset(*ret, 0xff, count / 64 * sizeof(**ret));
	(*ret)[count / 64] = ((uint64_t)1 << count % 64) - 1;
	if (!types || !memchr(types, false, snapshot->types.count))
		return NULL;
	return members_keep_keys(*ret, snapshot, snapshot->graph.type, types);
}

void members_keep(uint64_t *members, const struct snapshot *snapshot, const uint64_t *other, bool if_in_other)
{
	uint64_t flip = if_in_other ? 0 : UINT64_MAX;
	for (size_t word = 0, end = bitset_words(snapshot->graph.node_count); word < end; word++)
		members[word] &= other[word] ^ flip;
}

struct sieve {
	uint64_t *members;
	uint32_t node_count;
	const uint32_t *key;
	const bool *is_kept;
};

static inline uint64_t kept_bits(const uint32_t *key, const bool *is_kept, unsigned count)
{
	uint64_t bits = 0;
#pragma GCC unroll 8
	for (unsigned i = count; i-- > 0;)
		bits = 2 * bits + is_kept[key[i]];
	return bits;
}

static struct error *sift_part(void *context, unsigned worker, size_t task)
{
	(void)worker;
	const struct sieve sieve = *(const struct sieve *)context;
	size_t whole_words = sieve.node_count / 64, end = MIN((task + 1) * MEMBER_WORDS_PER_TASK, whole_words + 1);
	for (size_t word = task * MEMBER_WORDS_PER_TASK; word < end; word++) {
		const uint32_t *key = &sieve.key[word * 64];
		if (sieve.members[word])
			sieve.members[word] &= word < whole_words
						       ? kept_bits(key, sieve.is_kept, 64)
						       : kept_bits(key, sieve.is_kept, sieve.node_count % 64);
	}
	return NULL;
}

struct error *members_keep_keys(uint64_t *members, const struct snapshot *snapshot, const uint32_t *key,
				const bool *is_kept)
{
	return parallel_for(members_task_count(snapshot), sift_part,
			    &(struct sieve){ members, snapshot->graph.node_count, key, is_kept });
}
