// What a stretch of IL can show right below its method's frame: the types that it allocates and the methods that it
// calls, itself or through methods that the JIT may inline.
//
// An effect is named without namespaces, outer types or type arguments: "Order", "Byte[]" or "Load()". So two things
// may share a name, but one thing never has two. "*" stands for a type parameter.
#pragma once

#include "base/string_pool.h"
#include "symbols/il.h"
#include "symbols/pe.h"

struct effect {
	const char *name;
	bool is_local_call; // to a method of this assembly, which no other assembly names
};
DEFINE_VEC(effect_vec, struct effect);

/** Start with the first three set and the rest zero. */
struct effects {
	const struct pe_file *pe;
	const struct metadata *metadata;
	struct string_pool *names;

	struct effect_vec list;
	// What code that cannot be read may add: that of other assemblies, and whatever a virtual call reaches.
	bool may_allocate_anything, may_call_foreign, may_call_local;
	uint32_t instructions_read;
};

void effects_deinit(struct effects *effects);

void effects_add(struct effects *effects, const struct il_instruction *instruction);

/** False only if nothing that was added can have @effect. */
bool effects_may_include(const struct effects *effects, struct effect effect);

/** Whether the effect called @name, which may have a "*", covers @other. */
bool effect_covers(const char *name, const char *other);

/** Appends the effect's name for a type or a function, as names.h writes them. */
void effect_append_type(struct buffer *text, const char *type);
void effect_append_call(struct buffer *text, const char *function);
