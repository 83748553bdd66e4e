#include "query/refs.h"

#include "analysis/reach.h"
#include "analysis/references.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "model/known_types.h"

// The tree is a view of the graph, and can be far larger than it.
#define MOST_ROWS 100000
// Towards the roots, a branch that explains less of its top row than one part in this many is not opened.
#define MINOR_FRACTION 100
#define MOST_KEPT_TREES 256
#define CHANGE_COLUMNS 3

enum side_index {
	NOW,
	BEFORE,
	SIDES,
};

struct measure {
	int64_t count, bytes, referenced;
};

struct row {
	const char *name, *fields;
	unsigned depth;
	bool is_root, repeats;
	size_t omitted; // of its branches
	struct measure sides[SIDES];
};
DEFINE_VEC(row_vec, struct row);

/** A finished tree. */
struct listing {
	struct memo_entry *loan; // see struct derivation
	struct string_pool texts;
	struct row_vec rows;
	size_t omitted; // of the top rows
};

struct side {
	struct reference_walk walk;
	struct reach reach;
	size_t waiting[REACH_SETS];         // the row of each set in `reach`
	uint64_t trail[WALK_MAX_DEPTH + 1]; // by depth: the sets of the rows down to there, which reach all below
};

struct tree {
	const struct refs_question *question;
	struct listing *listing;
	struct side sides[SIDES];
	unsigned side_count;
	struct string_pool names;
	uint32_t trail[WALK_MAX_DEPTH + 1]; // the names above the current row
	int64_t top_change;                 // of the current top row, without its sign
	const char *through;                // the part of the question's branch that lies below, or NULL
};

static void tree_deinit(struct tree *tree)
{
	for (unsigned side = 0; side < SIDES; side++) {
		reference_walk_deinit(&tree->sides[side].walk);
		reach_deinit(&tree->sides[side].reach);
	}
	string_pool_deinit(&tree->names);
}

/** The branches of one row, in each snapshot. */
struct fork {
	struct branches sides[SIDES];
};

static void fork_deinit(struct fork *fork)
{
	for (unsigned side = 0; side < SIDES; side++)
		branches_deinit(&fork->sides[side]);
}

/** The branches of one name. A snapshot that lacks it has NULL. */
struct pair {
	const char *name;
	const struct branch *sides[SIDES];
	int64_t weight, change; // what it is ranked by
};
DEFINE_VEC(pair_vec, struct pair);

static int compare_pairs(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;
	if (a->change != b->change)
		return COMPARE(b->change, a->change);
	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : strcmp(a->name, b->name);
}

static struct pair_vec pair_up(const struct tree *tree, const struct fork *fork)
{
	struct pair_vec pairs = { 0 };
	pair_vec_reserve(&pairs, 1);
	AUTO(map_deinit) struct map index = { 0 };
	for (unsigned side = 0; side < tree->side_count; side++) {
		VEC_FOR_EACH (branch, &fork->sides[side].list) {
			uint32_t *at = map_entry(&index, (uint64_t)branch->name << 1 | branch->is_root);
			if (*at == MAP_ABSENT) {
				*at = (uint32_t)pairs.count;
				pair_vec_push(&pairs, (struct pair){ .name = tree->names.strings.items[branch->name] });
			}
			struct pair *pair = &pairs.items[*at];
			int64_t weight = tree->question->incoming ? branch->referenced : branch->bytes;
			pair->sides[side] = branch;
			pair->change += side == NOW ? weight : -weight;
			pair->weight = MAX(pair->weight, weight);
		}
	}
	pair_vec_sort(&pairs, compare_pairs);
	return pairs;
}

static struct error *measure_waiting(struct tree *tree, enum side_index index)
{
	struct side *side = &tree->sides[index];
	unsigned count = side->reach.set_count;
	uint64_t bytes[REACH_SETS];
	if (count)
		TRY(reach_measure(&side->reach, bytes));
	for (unsigned set = 0; set < count; set++)
		tree->listing->rows.items[side->waiting[set]].sides[index].referenced = bytes[set];
	memset(side->trail, 0, sizeof(side->trail));
	return NULL;
}

static struct error *measure(struct tree *tree, struct row *row, const struct fork *fork, const struct pair *pair)
{
	for (unsigned index = 0; index < tree->side_count; index++) {
		struct side *side = &tree->sides[index];
		const struct branch *branch = pair->sides[index];
		if (!branch)
			continue;
		row->sides[index] = (struct measure){ branch->count, branch->bytes, branch->referenced };
		if (tree->question->incoming)
			continue;
		if (branch->is_leaf) {
			row->sides[index].referenced = (int64_t)branch->bytes;
			continue;
		}
		side->waiting[side->reach.set_count] = (size_t)(row - tree->listing->rows.items);
		uint64_t above = row->depth ? side->trail[row->depth - 1] : 0;
		side->trail[row->depth] = above | (uint64_t)1 << side->reach.set_count;
		TRY(reach_add_set(&side->reach, fork->sides[index].nodes + branch->start, branch->node_count, above));
		if (side->reach.set_count == REACH_SETS)
			TRY(measure_waiting(tree, index));
	}
	return NULL;
}

static bool is_narrow(const struct refs_question *question)
{
	return question->type || question->subset.within.count;
}

/** A tree that ended at an array or a dictionary's node would stop just short of what the reader wants to know. */
static bool is_storage(const struct snapshot *snapshot, const struct branch *branch)
{
	const struct type *type = &snapshot->types.items[branch->type];
	enum known_role role = known_type_of(&snapshot->types, type)->role;
	return type->shape == SHAPE_ARRAY || role == KNOWN_PART ||
	       (role == KNOWN_COLLECTION && !(type->flags & TYPE_DELEGATE));
}

/** Without a baseline, the change is the weight. */
static bool is_minor(const struct tree *tree, const struct pair *pair)
{
	return tree->question->incoming && tree->question->top &&
	       llabs(pair->change) < tree->top_change / MINOR_FRACTION;
}

static struct error *add_rows(struct tree *tree, const struct fork *fork, unsigned depth, unsigned levels_left,
			      size_t *omitted);

static struct error *expand(struct tree *tree, const struct fork *fork, const struct pair *pair, unsigned levels_left)
{
	size_t row = tree->listing->rows.count - 1, omitted = 0;
	AUTO(fork_deinit) struct fork below = { 0 };
	for (unsigned side = 0; side < tree->side_count; side++)
		if (pair->sides[side])
			TRY(reference_walk_enter(&tree->sides[side].walk, &fork->sides[side], pair->sides[side],
						 &below.sides[side]));
	TRY(add_rows(tree, &below, tree->listing->rows.items[row].depth + 1, levels_left, &omitted));
	tree->listing->rows.items[row].omitted = omitted;
	for (unsigned side = 0; side < tree->side_count; side++)
		if (pair->sides[side])
			reference_walk_leave(&tree->sides[side].walk);
	return NULL;
}

static struct error *add_row(struct tree *tree, const struct fork *fork, const struct pair *pair, unsigned depth,
			     unsigned levels_left, bool is_on_the_way)
{
	if (tree->listing->rows.count == MOST_ROWS)
		return error_hint(error_unsupported("the tree has more than %s rows", text_count(MOST_ROWS).text),
				  "Lower --depth or --top, or choose a --type.");
	enum side_index side = pair->sides[NOW] ? NOW : BEFORE;
	const struct snapshot *snapshot = tree->sides[side].walk.snapshot;
	const struct branch *branch = pair->sides[side];
	struct row *row =
		row_vec_push(&tree->listing->rows, (struct row){ .depth = depth, .is_root = branch->is_root });
	row->name = string_pool_add(&tree->listing->texts, pair->name);
	AUTO(buffer_deinit) struct buffer fields = { 0 };
	branch_append_fields(branch, snapshot, &fields);
	row->fields = fields.size ? string_pool_add(&tree->listing->texts, buffer_text(&fields)) : NULL;
	TRY(measure(tree, row, fork, pair));
	if (branch->is_root)
		return NULL;

	for (unsigned above = 0; above < depth; above++)
		row->repeats |= tree->trail[above] == branch->name;
	tree->trail[depth] = branch->name;
	if (depth && !is_on_the_way && !(is_narrow(tree->question) && is_storage(snapshot, branch)))
		levels_left--;
	if (!depth)
		tree->top_change = llabs(pair->change);
	if (row->repeats || !levels_left || depth == WALK_MAX_DEPTH || (!is_on_the_way && is_minor(tree, pair)))
		return NULL;
	return expand(tree, fork, pair, levels_left);
}

/** Adds the row that is next on the question's branch, if there is one. */
static struct error *follow(struct tree *tree, const struct fork *fork, const struct pair_vec *pairs, unsigned depth,
			    unsigned levels_left)
{
	const char *names = tree->through;
	VEC_FOR_EACH (pair, pairs) {
		// Not split at newlines, since a name may have one.
		size_t length = strlen(pair->name);
		if (strncmp(names, pair->name, length) != 0 || (names[length] && names[length] != '\n'))
			continue;
		tree->through = names[length] ? names + length + 1 : NULL;
		return add_row(tree, fork, pair, depth, levels_left, true);
	}
	return error_hint(error_usage("--through names no row at depth %u", depth),
			  "Give full names, as --json has them.");
}

/** It recurses, through expand(), by the depth of the tree and never of the heap. */
static struct error *add_rows(struct tree *tree, const struct fork *fork, unsigned depth, unsigned levels_left,
			      size_t *omitted)
{
	AUTO(pair_vec_deinit) struct pair_vec pairs = pair_up(tree, fork);
	if (tree->through)
		return follow(tree, fork, &pairs, depth, levels_left);
	size_t shown = 0;
	VEC_FOR_EACH (pair, &pairs) {
		// Towards the roots, what has not changed explains no change. Away from them, one collection can hold
		// it all.
		if (depth && tree->side_count == SIDES && tree->question->incoming && !pair->change)
			continue;
		if (tree->question->top && shown++ >= tree->question->top)
			++*omitted;
		else
			TRY(add_row(tree, fork, pair, depth, levels_left, false));
	}
	return NULL;
}

static const char *label_of(struct answer *answer, const struct row *row, bool incoming)
{
	AUTO(buffer_deinit) struct buffer label = { 0 };
	if (row->fields && !incoming)
		buffer_printf(&label, "%s: ", row->fields);
	if (row->is_root)
		buffer_append_text(&label, row->name);
	else
		type_name_append_readable(&label, row->name, incoming ? row->fields : NULL);
	if (row->repeats)
		buffer_append_text(&label, " (as above)");
	if (row->omitted)
		buffer_printf(&label, " (%s more below it not shown)", text_count(row->omitted).text);
	return answer_keep(answer, buffer_text(&label));
}

static struct error *add_table(struct answer *answer, const struct listing *listing, bool incoming, bool has_baseline)
{
	const struct column columns[] = {
		{ "depth", NULL, COLUMN_DEPTH },
		{ "kind", NULL, COLUMN_TEXT },
		{ "name", NULL, COLUMN_TEXT },
		{ "fields", NULL, COLUMN_TEXT },
		{ NULL, "Type", COLUMN_TEXT },
		{ "count", has_baseline ? NULL : "Count", COLUMN_COUNT },
		{ "bytes", has_baseline ? NULL : "Size", COLUMN_BYTES },
		{ "referenced", has_baseline ? NULL : "Referenced", COLUMN_BYTES },
		{ "omitted", NULL, COLUMN_COUNT },
		// Only with a baseline:
		{ "count_change", "Count", COLUMN_COUNT_CHANGE },
		{ "bytes_change", "Size", COLUMN_BYTES_CHANGE },
		{ "referenced_change", "Referenced", COLUMN_BYTES_CHANGE },
	};
	const struct table_layout layout = { "rows", columns,
					     .column_count =
						     ARRAY_LENGTH(columns) - (has_baseline ? 0 : CHANGE_COLUMNS) };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, listing->rows.count, 0, &table));
	table->omitted = listing->omitted;
	VEC_FOR_EACH (row, &listing->rows) {
		const struct measure *now = &row->sides[NOW], *before = &row->sides[BEFORE];
		const union cell cells[ARRAY_LENGTH(columns)] = {
			{ row->depth },
			{ .text = row->is_root ? "root" : "type" },
			{ .text = answer_keep(answer, row->name) },
			{ .text = row->fields ? answer_keep(answer, row->fields) : NULL },
			{ .text = label_of(answer, row, incoming) },
			{ now->count },
			{ now->bytes },
			{ now->referenced },
			{ row->omitted },
			{ now->count - before->count },
			{ now->bytes - before->bytes },
			{ now->referenced - before->referenced },
		};
		memcpy(table_row(table, row - listing->rows.items), cells, layout.column_count * sizeof(*cells));
	}
	return NULL;
}

static struct error *start_side(struct tree *tree, const struct snapshot *snapshot, const bool *types,
				struct fork *tops)
{
	struct branches *branches = &tops->sides[tree->side_count];
	struct side *side = &tree->sides[tree->side_count++];
	AUTO(drop_big_array) uint64_t *members = NULL;
	TRY(subset_find_members(&tree->question->subset, snapshot, types, &members));
	TRY(reference_walk_init(&side->walk, snapshot, &tree->names, tree->question->incoming));
	if (!tree->question->incoming)
		TRY(reach_init(&side->reach, snapshot));
	return reference_walk_start(&side->walk, members, branches);
}

static struct error *start(struct tree *tree, const struct snapshot *snapshot, const struct snapshot *baseline,
			   struct fork *tops)
{
	const char *pattern = tree->question->type;
	AUTO(drop_memory) bool *types = type_pattern_match(snapshot, pattern);
	AUTO(drop_memory) bool *earlier = baseline ? type_pattern_match(baseline, pattern) : NULL;
	if (!earlier || !memchr(earlier, true, baseline->types.count)) {
		free(TAKE(types));
		TRY(type_pattern_select(snapshot, pattern, &types));
	}
	TRY(start_side(tree, snapshot, types, tops));
	return baseline ? start_side(tree, baseline, earlier, tops) : NULL;
}

struct order {
	const struct refs_question *question;
	const struct snapshot *baseline;
};

static struct error *build_listing(void *value, const struct snapshot *snapshot, const void *argument)
{
	const struct order *order = argument;
	const struct refs_question *question = order->question;
	AUTO(tree_deinit) struct tree tree = { .question = question, .listing = value, .through = question->through };
	AUTO(fork_deinit) struct fork tops = { 0 };
	TRY(start(&tree, snapshot, order->baseline, &tops));
	unsigned levels = question->depth ? question->depth : is_narrow(question) ? 2 : 1;
	TRY(add_rows(&tree, &tops, 0, levels, &tree.listing->omitted));
	for (unsigned side = 0; side < tree.side_count; side++)
		TRY(measure_waiting(&tree, side));
	return NULL;
}

static void release_listing(void *value)
{
	struct listing *listing = value;
	string_pool_deinit(&listing->texts);
	row_vec_deinit(&listing->rows);
}

static const struct derivation derivation = {
	"Following references", sizeof(struct listing), MOST_KEPT_TREES, build_listing, release_listing,
};

/** If @question asks for the usual tree of a type: the first type of that name. Otherwise TYPE_NONE. */
static uint32_t usual_type_of(const struct refs_question *question, const struct snapshot *snapshot)
{
	const struct within_vec *within = &question->subset.within;
	if (within->count != 1 || within->items[0].by != GROUP_BY_TYPE || question->subset.survival ||
	    (question->type && strcmp(question->type, "*") != 0) || question->through ||
	    question->top != REFS_USUAL_TOP || question->depth != REFS_USUAL_DEPTH(question->incoming))
		return TYPE_NONE;
	VEC_FOR_EACH (type, &snapshot->types)
		if (strcmp(type->name, within->items[0].name) == 0)
			return (uint32_t)(type - snapshot->types.items);
	return TYPE_NONE;
}

static struct error *listing_init(struct listing *listing, const struct snapshot *snapshot, struct order order)
{
	uint32_t type = usual_type_of(order.question, snapshot);
	uint64_t baseline = order.baseline ? memo_number(order.baseline->memo) : 0;
	if (type == TYPE_NONE || (order.baseline && !baseline))
		return build_listing(listing, snapshot, &order);
	uint64_t key = baseline << 33 | (uint64_t)type << 1 | order.question->incoming;
	return derived_init(listing, &derivation, snapshot, key, &order);
}

static void listing_deinit(struct listing *listing)
{
	derived_deinit(listing, &derivation);
}

struct error *refs_prepare(const struct snapshot *snapshot, const struct snapshot *baseline, const char *type,
			   bool incoming)
{
	struct refs_question question = {
		.incoming = incoming,
		.depth = REFS_USUAL_DEPTH(incoming),
		.top = REFS_USUAL_TOP,
		.subset.within = { &(struct within){ GROUP_BY_TYPE, type }, .count = 1 },
	};
	AUTO(listing_deinit) struct listing listing = { 0 };
	return listing_init(&listing, snapshot, (struct order){ &question, baseline });
}

static void explain(struct answer *answer, const struct listing *listing, const struct refs_question *question,
		    const struct subject *baseline)
{
	bool incoming = question->incoming;
	subset_label(&question->subset, answer);
	answer_set(answer, "direction", json_text(incoming ? "incoming" : "outgoing"));
	if (baseline) {
		answer_warn_of(answer, baseline->snapshot, baseline->source);
		answer_line(answer, STYLE_STRONG, "Changes since %s.", baseline->source);
	}
	if (!listing->rows.count)
		answer_line(answer, STYLE_PLAIN, "There is no such live object.");
	else if (incoming)
		answer_line(
			answer, STYLE_PLAIN,
			"Under each type is what refers to it. Referenced is how much of the top row that leads to.");
	else
		answer_line(
			answer, STYLE_PLAIN,
			"Under each type is what it refers to. Referenced is all that a row reaches, itself included.");
	if (listing->rows.count)
		answer_blank_line(answer);
}

struct error *query_refs(const struct subject *subject, const struct subject *baseline,
			 const struct refs_question *question, struct answer *answer)
{
	AUTO(listing_deinit) struct listing listing = { 0 };
	TRY(listing_init(&listing, subject->snapshot,
			 (struct order){ question, baseline ? baseline->snapshot : NULL }));
	subject_introduce(subject, answer);
	answer_warn_of_missing(answer, subject->snapshot, MISSING_FIELDS);
	explain(answer, &listing, question, baseline);
	return add_table(answer, &listing, question->incoming, baseline);
}
