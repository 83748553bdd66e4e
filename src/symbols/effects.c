#include "symbols/effects.h"

#define NO_INLINING 0x8
#define AGGRESSIVE_INLINING 0x100
#define FINAL 0x20
#define VIRTUAL 0x40

#define LARGEST_INLINED 1024 // bytes of IL: the JIT's JitExtDefaultPolicyMaxILProf
#define DEEPEST_CALL 6
#define MOST_INSTRUCTIONS 4096
#define DEEPEST_SIGNATURE 8
#define LONGEST_NAME 256
#define HIGHEST_RANK 32

// ECMA-335 II.23.1.16.
enum element {
	ELEMENT_BOOLEAN = 0x02,
	ELEMENT_VALUE_TYPE = 0x11,
	ELEMENT_CLASS = 0x12,
	ELEMENT_ARRAY = 0x14,
	ELEMENT_GENERIC = 0x15,
	ELEMENT_OBJECT = 0x1c,
	ELEMENT_VECTOR = 0x1d,
};

/** How the IL at hand is reached from the method whose frame it is. */
struct reach {
	unsigned depth;
	bool is_inlined; // otherwise it has a frame of its own, which only a tail call removes
};

static void add_instruction(struct effects *effects, const struct il_instruction *instruction, struct reach reach);

void effects_deinit(struct effects *effects)
{
	effect_vec_deinit(&effects->list);
}

static void append_last_part(struct buffer *text, const char *name, size_t end)
{
	size_t start = end;
	while (start && name[start - 1] != '.' && name[start - 1] != '+')
		start--;
	buffer_append(text, name + start, end - start);
}

static size_t length_without_type_arguments(const char *name, size_t end)
{
	size_t at = end;
	for (size_t depth = 0; at && (depth || (at == end && name[at - 1] == '>')); at--)
		depth += (size_t)((name[at - 1] == '>') - (name[at - 1] == '<'));
	return at ?: end;
}

void effect_append_type(struct buffer *text, const char *type)
{
	size_t end = strlen(type);
	while (end && strchr("[,]", type[end - 1]))
		end--;
	append_last_part(text, type, length_without_type_arguments(type, end));
	buffer_append_text(text, type + end);
}

void effect_append_call(struct buffer *text, const char *function)
{
	append_last_part(text, function, length_without_type_arguments(function, strlen(function)));
	buffer_append_text(text, "()");
}

/** These give the token of the type's definition or reference, or 0 if it has neither. */
static uint32_t append_named_type(const struct metadata *metadata, uint32_t token, struct buffer *text)
{
	enum metadata_table_id table = token >> 24 == TABLE_TYPE_DEF ? TABLE_TYPE_DEF : TABLE_TYPE_REF;
	const char *name =
		metadata_string(metadata, metadata_cell(metadata, table, metadata_row_of(token, table), TYPE_NAME));
	append_last_part(text, name, MIN(strcspn(name, "`"), LONGEST_NAME));
	return token;
}

static uint32_t append_signature(const struct metadata *metadata, struct reader *r, unsigned depth, struct buffer *text)
{
	static const char *const primitives[] = {
		[ELEMENT_BOOLEAN] = "Boolean",
		"Char",
		"SByte",
		"Byte",
		"Int16",
		"UInt16",
		"Int32",
		"UInt32",
		"Int64",
		"UInt64",
		"Single",
		"Double",
		"String",
		[ELEMENT_OBJECT] = "Object",
	};
	unsigned element = depth < DEEPEST_SIGNATURE ? reader_u8(r) : 0;
	if (element == ELEMENT_GENERIC)
		element = reader_u8(r);
	if (element == ELEMENT_CLASS || element == ELEMENT_VALUE_TYPE) {
		uint32_t coded = metadata_read_unsigned(r);
		return append_named_type(metadata,
					 metadata_token(coded & 3 ? TABLE_TYPE_REF : TABLE_TYPE_DEF, coded >> 2), text);
	}
	if (element != ELEMENT_VECTOR && element != ELEMENT_ARRAY) {
		buffer_append_text(text, element < ARRAY_LENGTH(primitives) && primitives[element] ? primitives[element]
												   : "*");
		return 0;
	}
	size_t element_at = r->pos, text_size = text->size;
	append_signature(metadata, r, depth + 1, text);
	uint32_t rank = 1;
	// The rank follows the element's type, whose end is known here only for the plain kinds.
	if (element == ELEMENT_ARRAY && !r->failed && r->data[element_at] <= ELEMENT_CLASS) {
		rank = metadata_read_unsigned(r);
	} else if (element == ELEMENT_ARRAY) {
		text->size = text_size;
		buffer_append_u8(text, '*');
	}
	buffer_append_u8(text, '[');
	for (uint32_t i = 1; i < MIN(rank, HIGHEST_RANK); i++)
		buffer_append_u8(text, ',');
	buffer_append_u8(text, ']');
	return 0;
}

static uint32_t append_type(const struct metadata *metadata, uint32_t token, struct buffer *text)
{
	uint32_t row = metadata_row_of(token, TABLE_TYPE_SPEC);
	if (!row)
		return append_named_type(metadata, token, text);
	struct reader signature = metadata_blob(metadata, metadata_cell(metadata, TABLE_TYPE_SPEC, row, 0));
	return append_signature(metadata, &signature, 0, text);
}

static void add_effect(struct effects *effects, struct buffer *name, bool is_local_call)
{
	effect_vec_push(&effects->list,
			(struct effect){ string_pool_add(effects->names, buffer_text(name)), is_local_call });
}

static void add_allocation(struct effects *effects, uint32_t type, uint32_t opcode)
{
	AUTO(buffer_deinit) struct buffer name = { 0 };
	append_type(effects->metadata, type, &name);
	// A boxed Nullable<T> is a T.
	if (opcode == IL_BOX && strcmp(buffer_text(&name), "Nullable") == 0) {
		name.size = 0;
		buffer_append_u8(&name, '*');
	}
	buffer_append_text(&name, opcode == IL_NEWARR ? "[]" : "");
	add_effect(effects, &name, false);
}

static const char *add_call(struct effects *effects, uint32_t name_index, bool is_local)
{
	AUTO(buffer_deinit) struct buffer name = { 0 };
	const char *method = metadata_string(effects->metadata, name_index);
	if (strnlen(method, LONGEST_NAME) < LONGEST_NAME)
		effect_append_call(&name, method);
	add_effect(effects, &name, is_local);
	return method;
}

static void add_unreadable_code(struct effects *effects, struct reach reach, bool may_come_back)
{
	effects->may_allocate_anything |= reach.is_inlined;
	effects->may_call_foreign = true;
	effects->may_call_local |= may_come_back;
}

static void add_body(struct effects *effects, struct reader il, struct reach reach)
{
	struct il_instruction instruction, last = { 0 };
	for (; il_read(&il, &instruction); last = instruction) {
		if (++effects->instructions_read > MOST_INSTRUCTIONS || reach.depth > DEEPEST_CALL) {
			add_unreadable_code(effects, reach, true);
			return;
		}
		if (reach.is_inlined)
			add_instruction(effects, &instruction, reach);
		else if (instruction.opcode == IL_RET)
			add_instruction(effects, &last, reach);
	}
}

static void add_local_call(struct effects *effects, uint32_t row, uint32_t opcode, struct reach reach)
{
	const struct metadata *metadata = effects->metadata;
	if (opcode == IL_NEWOBJ && reach.is_inlined)
		add_allocation(effects, metadata_token(TABLE_TYPE_DEF, metadata_type_of_method(metadata, row)), opcode);
	add_call(effects, metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_NAME), true);
	uint32_t flags = metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_FLAGS);
	if (opcode == IL_CALLVIRT && (flags & (VIRTUAL | FINAL)) == VIRTUAL)
		add_unreadable_code(effects, reach, true);
	struct reader il = pe_method_il(effects->pe, metadata, row);
	uint32_t hints = metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_IMPLEMENTATION);
	reach.is_inlined &= !(hints & NO_INLINING) && (il.size <= LARGEST_INLINED || hints & AGGRESSIVE_INLINING);
	reach.depth++;
	add_body(effects, il, reach);
}

/** Very common methods of the framework whose inlined part allocates nothing. NULL stands for any name. */
static bool allocates_nothing_inline(const char *type, const char *method)
{
	// clang-format off
	static const char *const known[][2] = {
		{ NULL, "get_Length" }, { NULL, "get_Count" },
		{ "List", "get_Item" }, { "List", "set_Item" }, { "List", "Add" },
		{ "List", "GetEnumerator" }, { "Dictionary", "GetEnumerator" }, { "HashSet", "GetEnumerator" },
		{ "Span", "get_Item" }, { "ReadOnlySpan", "get_Item" },
		{ "Enumerator", "get_Current" }, { "Enumerator", "MoveNext" },
		{ "String", "get_Chars" }, { "String", "op_Equality" }, { "String", "IsNullOrEmpty" },
		{ "TaskAwaiter", "GetResult" }, { "ConfiguredTaskAwaiter", "GetResult" },
		{ "Console", "Write" }, { "Console", "WriteLine" }, { "Thread", "Sleep" },
		{ "Math", NULL }, { "Interlocked", NULL }, { "Monitor", NULL },
	};
	// clang-format on
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (strcmp(type, known[i][0] ?: type) == 0 && strcmp(method, known[i][1] ?: method) == 0)
			return true;
	return false;
}

static void add_member_call(struct effects *effects, uint32_t row, uint32_t opcode, bool is_generic, struct reach reach)
{
	static const enum metadata_table_id parents[8] = { TABLE_TYPE_DEF, TABLE_TYPE_REF, [4] = TABLE_TYPE_SPEC };
	const struct metadata *metadata = effects->metadata;
	uint32_t coded = metadata_cell(metadata, TABLE_MEMBER_REF, row, MEMBER_PARENT);
	uint32_t parent = metadata_token(parents[coded & 7], coded >> 3);
	if (opcode == IL_NEWOBJ && reach.is_inlined)
		add_allocation(effects, parent, opcode);
	const char *method = add_call(effects, metadata_cell(metadata, TABLE_MEMBER_REF, row, MEMBER_NAME), false);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	bool is_local = append_type(metadata, parent, &text) >> 24 == TABLE_TYPE_DEF;
	const char *type = buffer_text(&text);
	// A reference does not say whether its method is virtual, so this goes by the names of interfaces and
	// delegates.
	bool is_interface = type[0] == 'I' && type[1] >= 'A' && type[1] <= 'Z';
	bool is_callback = is_interface || strcmp(method, "Invoke") == 0 || strcmp(type, "Object") == 0;
	if (strcmp(type, "Object") == 0 && strcmp(method, ".ctor") == 0)
		return;
	reach.is_inlined &= is_local || is_callback || !allocates_nothing_inline(type, method);
	add_unreadable_code(effects, reach, is_local || is_generic || is_callback);
}

static void add_instruction(struct effects *effects, const struct il_instruction *instruction, struct reach reach)
{
	uint32_t opcode = instruction->opcode, token = instruction->operand;
	if ((opcode == IL_NEWARR || opcode == IL_BOX) && reach.is_inlined)
		add_allocation(effects, token, opcode);
	if (opcode == IL_CALLI || opcode == IL_JMP)
		add_unreadable_code(effects, reach, true);
	if (opcode != IL_CALL && opcode != IL_CALLVIRT && opcode != IL_NEWOBJ)
		return;
	uint32_t instance = metadata_row_of(token, TABLE_METHOD_SPEC);
	if (instance) {
		uint32_t coded = metadata_cell(effects->metadata, TABLE_METHOD_SPEC, instance, 0);
		token = metadata_token(coded & 1 ? TABLE_MEMBER_REF : TABLE_METHOD_DEF, coded >> 1);
	}
	if (metadata_row_of(token, TABLE_METHOD_DEF))
		add_local_call(effects, metadata_row_of(token, TABLE_METHOD_DEF), opcode, reach);
	else
		add_member_call(effects, metadata_row_of(token, TABLE_MEMBER_REF), opcode, instance, reach);
}

void effects_add(struct effects *effects, const struct il_instruction *instruction)
{
	const struct reach reach = { .is_inlined = true };
	if (++effects->instructions_read > MOST_INSTRUCTIONS)
		add_unreadable_code(effects, reach, true);
	else
		add_instruction(effects, instruction, reach);
}

static char last_character(const char *name)
{
	return *name ? name[strlen(name) - 1] : '\0';
}

bool effect_covers(const char *name, const char *other)
{
	if (name[0] != '*')
		return strcmp(name, other) == 0;
	return name[1] ? last_character(other) == ']' : !strchr("])", last_character(other));
}

bool effects_may_include(const struct effects *effects, struct effect effect)
{
	bool is_call = last_character(effect.name) == ')';
	if (!is_call               ? effects->may_allocate_anything
	    : effect.is_local_call ? effects->may_call_local
				   : effects->may_call_foreign)
		return true;
	VEC_FOR_EACH (own, &effects->list)
		if (effect_covers(own->name, effect.name) || effect_covers(effect.name, own->name))
			return true;
	return false;
}
