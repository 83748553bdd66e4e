#include "symbols/other_lines.h"

#include "symbols/effects.h"

#define LARGEST_METHOD (1 << 17)
// No more code than this is needed to put a result away, and any further allocation needs more.
#define LONGEST_ENDING 10
#define FARTHEST_STATEMENT 6
#define MOST_STATEMENTS 16
#define MOST_LINES 32
#define NO_STATEMENT SIZE_MAX

/** What lies between two sequence points. Code that the compiler added has the line before it. */
struct statement {
	uint64_t offset;
	uint32_t first, end; // instructions
	uint32_t document, line;
	bool is_tried;
};
DEFINE_VEC(statement_vec, struct statement);

struct search {
	struct reader il;
	struct il_instruction_vec instructions;
	struct statement_vec statements;
	struct code_position position;
	size_t own, next; // the statements of the position's two offsets

	struct string_pool names;
	struct effects own_effects;
	struct text_vec listed;
	struct buffer *text;
};

static void search_deinit(struct search *search)
{
	il_instruction_vec_deinit(&search->instructions);
	statement_vec_deinit(&search->statements);
	string_pool_deinit(&search->names);
	effects_deinit(&search->own_effects);
	text_vec_deinit(&search->listed);
}

static bool read_method(struct search *search, struct sequence_cursor points)
{
	struct reader il = search->il;
	struct statement statement = { .document = points.point.document };
	bool has_point = sequence_cursor_next(&points);
	for (struct il_instruction instruction; il_read(&il, &instruction);) {
		bool begins = !search->statements.count;
		for (; has_point && points.point.il_offset <= instruction.offset;
		     has_point = sequence_cursor_next(&points)) {
			begins = true;
			if (points.point.line)
				statement = (struct statement){ .document = points.point.document,
								.line = points.point.line };
		}
		statement.offset = instruction.offset;
		statement.first = (uint32_t)search->instructions.count;
		if (begins)
			statement_vec_push(&search->statements, statement);
		il_instruction_vec_push(&search->instructions, instruction);
		search->statements.items[search->statements.count - 1].end = statement.first + 1;
	}
	return !il.failed && !points.blob.failed && search->statements.count;
}

static size_t statement_at(const struct search *search, uint32_t offset)
{
	if (offset >= search->il.size)
		return NO_STATEMENT;
	return count_at_or_below(search->statements.items, search->statements.count, sizeof(struct statement), offset) -
	       1;
}

static void add_effects(const struct search *search, const struct statement *statement, struct effects *effects)
{
	for (uint32_t i = statement->first; i < statement->end; i++)
		effects_add(effects, &search->instructions.items[i]);
}

static struct effects no_effects(struct search *search)
{
	return (struct effects){ search->own_effects.pe, search->own_effects.metadata, .names = &search->names };
}

static void list_line(struct search *search, const struct statement *statement, const char *effect)
{
	// Most boxes of a type parameter only compare it with null.
	if (!statement->line || statement->document != search->statements.items[search->own].document ||
	    search->listed.count >= MOST_LINES || strcmp(effect, "*") == 0 || strchr(effect, ';'))
		return;
	VEC_FOR_EACH (listed, &search->listed)
		if (*listed == effect)
			return;
	text_vec_push(&search->listed, effect);
	buffer_printf(search->text, "%u %s;", statement->line, effect);
}

/** Lists what a statement does and the map's own line cannot. */
static void try_statement(struct search *search, size_t index)
{
	struct statement *statement = &search->statements.items[index];
	if (statement->is_tried)
		return;
	statement->is_tried = true;
	AUTO(effects_deinit) struct effects effects = no_effects(search);
	add_effects(search, statement, &effects);
	VEC_FOR_EACH (effect, &effects.list)
		if (!effects_may_include(&search->own_effects, *effect))
			list_line(search, statement, effect->name);
}

/** Whether @store's value may have been moved to where it is used. The JIT does that only for the last use. */
static bool may_be_moved(const struct search *search, const struct il_instruction *store)
{
	size_t loads = 0, stores = 0;
	VEC_FOR_EACH (instruction, &search->instructions) {
		bool is_same = instruction->operand == store->operand;
		loads += is_same && (instruction->opcode == IL_LDLOC || instruction->opcode == IL_LDLOCA);
		stores += is_same && instruction->opcode == IL_STLOC;
	}
	return store->opcode == IL_STLOC && loads <= stores;
}

static bool is_entered_by_branch(const struct search *search, uint32_t after, uint32_t until)
{
	AUTO(u32_vec_deinit) struct u32_vec targets = { 0 };
	VEC_FOR_EACH (instruction, &search->instructions)
		il_list_targets(search->il, instruction, &targets);
	VEC_FOR_EACH (target, &targets)
		if (*target > after && *target <= until)
			return true;
	return false;
}

/**
 * For the last call of an entry. If the only way to the next entry is through `local = new T[n]`, that allocation is
 * the last in this one, whatever else the map's own line can do.
 */
static void try_closing_array(struct search *search)
{
	const struct statement *next = &search->statements.items[search->next];
	if (search->next <= search->own + 1 || next[-1].end - next[-1].first < 2)
		return;
	const struct il_instruction *store = &search->instructions.items[next[-1].end - 1], *array = store - 1;
	if (array->opcode != IL_NEWARR || store->opcode != IL_STLOC || may_be_moved(search, store) ||
	    is_entered_by_branch(search, array->offset, search->position.next_il_offset))
		return;
	AUTO(effects_deinit) struct effects effects = no_effects(search);
	effects_add(&effects, array);
	VEC_FOR_EACH (effect, &effects.list)
		if (effect->name[0] != '*' || !effects_may_include(&search->own_effects, *effect))
			list_line(search, next - 1, effect->name);
}

static void try_those_before_next(struct search *search)
{
	if (search->next == NO_STATEMENT)
		return;
	for (size_t i = search->next; i && i != search->own && search->next - i < FARTHEST_STATEMENT; i--)
		try_statement(search, i - 1);
}

/** The statements whose values may have been moved into the own one, and then that. */
static void list_moved_into_own(const struct search *search, struct u32_vec *nearby)
{
	size_t first = search->own;
	while (first && search->own - first < FARTHEST_STATEMENT &&
	       may_be_moved(search, &search->instructions.items[search->statements.items[first].first - 1]))
		first--;
	for (; first <= search->own; first++)
		u32_vec_push(nearby, (uint32_t)first);
}

static void list_successors(const struct search *search, size_t index, struct u32_vec *offsets)
{
	const struct statement *statement = &search->statements.items[index];
	const struct il_instruction *last = &search->instructions.items[statement->end - 1];
	if (il_falls_through(last))
		u32_vec_push(offsets, last->end);
	for (uint32_t i = statement->first; i < statement->end; i++)
		il_list_targets(search->il, &search->instructions.items[i], offsets);
}

static bool is_among(const struct u32_vec *nearby, size_t statement)
{
	VEC_FOR_EACH (index, nearby)
		if (*index == statement)
			return true;
	return false;
}

/** Goes on from the own statement, the last of @nearby: nearest first, and not past the next entry. */
static void list_after_own(const struct search *search, struct u32_vec *nearby)
{
	AUTO(u32_vec_deinit) struct u32_vec offsets = { 0 };
	size_t done = nearby->count - 1;
	for (unsigned distance = 0; distance < FARTHEST_STATEMENT; distance++) {
		for (offsets.count = 0; done < nearby->count; done++)
			if (!distance || nearby->items[done] != search->next)
				list_successors(search, nearby->items[done], &offsets);
		VEC_FOR_EACH (offset, &offsets) {
			size_t successor = statement_at(search, *offset);
			if (successor != NO_STATEMENT && nearby->count < MOST_STATEMENTS &&
			    !is_among(nearby, successor))
				u32_vec_push(nearby, (uint32_t)successor);
		}
	}
}

static bool makes_array(const struct search *search, const struct statement *statement)
{
	for (uint32_t i = statement->first; i < statement->end; i++)
		if (search->instructions.items[i].opcode == IL_NEWARR)
			return true;
	return false;
}

/** The JIT may put one arm of an `if` or `switch` right after another, so that an array it lost ends up there. */
static void try_other_arms(struct search *search)
{
	AUTO(u32_vec_deinit) struct u32_vec arms = { 0 };
	size_t own = search->own;
	for (size_t fork = own; fork-- && own - fork <= MOST_STATEMENTS;) {
		arms.count = 0;
		list_successors(search, fork, &arms);
		for (size_t i = 0; arms.count > 1 && i < MIN(arms.count, MOST_STATEMENTS); i++) {
			size_t arm = statement_at(search, arms.items[i]);
			if (arm != NO_STATEMENT && makes_array(search, &search->statements.items[arm]))
				try_statement(search, arm);
		}
	}
}

/** A line may have several statements, as that of a loop does. Only an array can stray here from those far away. */
static void read_own_line(struct search *search, const struct u32_vec *nearby)
{
	for (size_t i = 0; i < search->statements.count; i++) {
		struct statement *statement = &search->statements.items[i];
		statement->is_tried = statement->line == search->statements.items[search->own].line;
		if (statement->is_tried && (is_among(nearby, i) || makes_array(search, statement)))
			add_effects(search, statement, &search->own_effects);
	}
}

void other_lines_append(const struct pe_file *pe, const struct metadata *metadata, const struct pdb *pdb,
			uint32_t method, struct code_position position, struct buffer *text)
{
	AUTO(search_deinit)
	struct search search = { .il = pe_method_il(pe, metadata, method),
				 .position = position,
				 .own_effects = { pe, metadata, .names = &search.names },
				 .text = text };
	if (search.il.size > LARGEST_METHOD || position.il_offset >= search.il.size ||
	    !read_method(&search, pdb_sequence_points(pdb, method)))
		return;
	search.own = statement_at(&search, position.il_offset);
	search.next = statement_at(&search, position.next_il_offset);
	AUTO(u32_vec_deinit) struct u32_vec nearby = { 0 };
	list_moved_into_own(&search, &nearby);
	list_after_own(&search, &nearby);
	read_own_line(&search, &nearby);

	// Where several statements do the same, their code is most likely in their order.
	if (search.next != NO_STATEMENT && position.bytes_to_next <= LONGEST_ENDING) {
		try_closing_array(&search);
		try_those_before_next(&search);
	}
	VEC_FOR_EACH (index, &nearby)
		try_statement(&search, *index);
	try_those_before_next(&search);
	try_other_arms(&search);
}

static uint32_t find_line(const char *other_lines, const char *wanted)
{
	AUTO(buffer_deinit) struct buffer effect = { 0 };
	for (const char *end; (end = strchr(other_lines, ';')); other_lines = end + 1) {
		char *gap = NULL;
		unsigned long line = strtoul(other_lines, &gap, 10);
		if (*gap != ' ' || line > INT32_MAX)
			return 0;
		effect.size = 0;
		buffer_append(&effect, gap + 1, (size_t)(end - gap - 1));
		if (effect_covers(buffer_text(&effect), wanted))
			return (uint32_t)line;
	}
	return 0;
}

uint32_t other_lines_of_type(const char *other_lines, const char *type)
{
	AUTO(buffer_deinit) struct buffer effect = { 0 };
	effect_append_type(&effect, type);
	return find_line(other_lines, buffer_text(&effect));
}

uint32_t other_lines_of_call(const char *other_lines, const char *function)
{
	AUTO(buffer_deinit) struct buffer effect = { 0 };
	effect_append_call(&effect, function);
	return find_line(other_lines, buffer_text(&effect));
}
