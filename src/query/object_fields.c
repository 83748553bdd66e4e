#include "analysis/spanning_tree.h"
#include "analysis/type_name.h"
#include "base/big_array.h"
#include "model/values.h"
#include "query/object.h"
#include "query/value_text.h"

/** A row to be: a reference, a null one, or another value. */
struct member {
	uint64_t offset;  // in the object. Labelled references have none, and their slots sort after all others
	uint32_t edge;    // or EDGE_NONE
	uint32_t element; // without an edge
	const struct field *field; // without an edge
};

struct lister {
	const struct snapshot *snapshot;
	uint32_t node;
	const struct type *type;
	bool show_values;
	struct answer *answer;
	struct member *members;
	size_t count;
	bool hid_a_value;
};

static void lister_deinit(struct lister *lister)
{
	big_array_destroy(lister->members);
}

enum column_index {
	AT_NAME,
	AT_TYPE,
	AT_ADDRESS,
	AT_VALUE,
	AT_DESCRIPTION,
};

static const struct column columns[] = {
	[AT_NAME] = { "name", "Field", COLUMN_TEXT },       [AT_TYPE] = { "type", NULL, COLUMN_TEXT },
	[AT_ADDRESS] = { "address", NULL, COLUMN_ADDRESS }, [AT_VALUE] = { "value", NULL, COLUMN_TEXT },
	[AT_DESCRIPTION] = { NULL, "Value", COLUMN_TEXT },
};

/** For how many elements the type's fields are listed. An array's null references are not. */
static uint32_t elements_with_fields(const struct lister *lister)
{
	if (lister->type->shape != SHAPE_ARRAY)
		return lister->type->shape == SHAPE_OBJECT;
	bool has_values = values_layout_of(lister->type).per_element;
	return has_values ? MIN(lister->snapshot->graph.length[lister->node], VALUES_KEPT_ELEMENTS) : 0;
}

static void list_fields(struct lister *lister, uint32_t element)
{
	const struct type *type = lister->type;
	bool in_array = type->shape == SHAPE_ARRAY;
	uint64_t start = in_array ? type_data_offset(type) + (uint64_t)element * type->component_size : 0;
	VEC_FOR_EACH (field, &type->fields)
		if (field->kind != VALUE_REFERENCE ||
		    (!in_array && values_follow_field(lister->snapshot, lister->node, field) == NODE_NONE))
			lister->members[lister->count++] =
				(struct member){ start + field->offset, EDGE_NONE, element, field };
}

/** Fields of an explicit layout may share an offset. */
static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	if (a->offset != b->offset)
		return COMPARE(a->offset, b->offset);
	return a->edge != b->edge ? COMPARE(a->edge, b->edge) : COMPARE(a->field, b->field);
}

/** Lists enough to fill @top rows, and counts the other edges in *@unlisted. */
static struct error *list_members(struct lister *lister, size_t top, size_t *unlisted)
{
	const struct graph *graph = &lister->snapshot->graph;
	uint32_t first = graph->edge_start[lister->node], degree = graph->edge_start[lister->node + 1] - first;
	uint32_t edges = top ? MIN(top, degree) : degree, elements = elements_with_fields(lister);
	*unlisted = degree - edges;
	TRY(BIG_ARRAY_CREATE(&lister->members, edges + elements * lister->type->fields.count));
	for (uint32_t edge = first; edge < first + edges; edge++)
		lister->members[lister->count++] =
			(struct member){ .offset = (uint64_t)graph->edge_slot[edge] * WORD_SIZE, .edge = edge };
	for (uint32_t element = 0; element < elements; element++)
		list_fields(lister, element);
	if (lister->count > edges)
		qsort(lister->members, lister->count, sizeof(*lister->members), compare_members);
	return NULL;
}

static void fill_reference(struct lister *lister, uint32_t edge, union cell *row, struct buffer *name,
			   struct buffer *description)
{
	const struct snapshot *snapshot = lister->snapshot;
	uint32_t target = snapshot->graph.edge_target[edge];
	snapshot_describe_slot(snapshot, lister->type, snapshot->graph.edge_slot[edge], true, name);
	row[AT_TYPE].text = snapshot_type_of(snapshot, target)->name;
	row[AT_ADDRESS].number = graph_address(&snapshot->graph, target);
	buffer_printf(description, "%s ", text_address(row[AT_ADDRESS].number).text);
	type_name_append_readable(description, row[AT_TYPE].text, NULL);

	AUTO(buffer_deinit) struct buffer value = { 0 };
	if (!value_append_object(&value, snapshot, target))
		return;
	lister->hid_a_value |= !lister->show_values;
	if (!lister->show_values)
		return;
	row[AT_VALUE].text = answer_keep(lister->answer, buffer_text(&value));
	buffer_append_u8(description, ' ');
	value_append_quoted(description, snapshot, target, row[AT_VALUE].text);
}

static void fill_field(struct lister *lister, const struct member *member, union cell *row, struct buffer *name,
		       struct buffer *description)
{
	const struct field *field = member->field;
	if (lister->type->shape == SHAPE_ARRAY)
		buffer_printf(name, "[%u].", member->element);
	buffer_append_text(name, field->name);
	row[AT_TYPE].text = value_kind_type_name(field->kind);
	row[AT_ADDRESS].number = CELL_UNKNOWN;
	if (field->kind == VALUE_REFERENCE) {
		buffer_append_text(description, "null");
	} else if (value_append_field(description, lister->snapshot, lister->node, field, member->element,
				      lister->show_values)) {
		row[AT_VALUE].text = answer_keep(lister->answer, buffer_text(description));
	} else if (field->kind == VALUE_OPAQUE) {
		row[AT_TYPE].text = "(struct)";
		buffer_append_text(description, "(a struct of unknown layout)");
	} else {
		lister->hid_a_value = true;
		buffer_printf(description, "(%s)", row[AT_TYPE].text);
	}
}

static void fill_row(struct lister *lister, const struct member *member, union cell *row)
{
	AUTO(buffer_deinit) struct buffer name = { 0 }, description = { 0 };
	if (member->edge != EDGE_NONE)
		fill_reference(lister, member->edge, row, &name, &description);
	else
		fill_field(lister, member, row, &name, &description);
	row[AT_NAME].text = answer_keep(lister->answer, buffer_text(&name));
	row[AT_DESCRIPTION].text = answer_keep(lister->answer, buffer_text(&description));
}

static void show_own_value(struct lister *lister)
{
	AUTO(buffer_deinit) struct buffer value = { 0 }, quoted = { 0 };
	bool is_shown = lister->show_values && value_append_object(&value, lister->snapshot, lister->node);
	answer_set(lister->answer, "value", json_text(is_shown ? buffer_text(&value) : NULL));
	if (lister->type->shape != SHAPE_STRING)
		return;
	lister->hid_a_value = !is_shown;
	if (is_shown) {
		value_append_quoted(&quoted, lister->snapshot, lister->node, buffer_text(&value));
		answer_line(lister->answer, STYLE_PLAIN, "%s", buffer_text(&quoted));
	}
}

static void explain_what_is_missing(const struct lister *lister)
{
	struct answer *answer = lister->answer;
	if (lister->snapshot->bare)
		return;
	uint32_t length = lister->snapshot->graph.length[lister->node];
	if (lister->type->shape == SHAPE_ARRAY && length) {
		if (!elements_with_fields(lister) && !lister->type->references.count)
			answer_line(answer, STYLE_FAINT,
				    "A snapshot does not keep the elements of an array of primitives.");
		else if (elements_with_fields(lister) && length > VALUES_KEPT_ELEMENTS)
			answer_line(answer, STYLE_FAINT, "Past element %d a snapshot keeps only the references.",
				    VALUES_KEPT_ELEMENTS - 1);
		else if (!lister->count)
			answer_line(answer, STYLE_FAINT, "All elements are null.");
	}
	if (lister->snapshot->redacted && lister->show_values)
		answer_warn(answer, "the snapshot was taken with --redact, and holds no values");
	else if (lister->hid_a_value && lister->snapshot->redacted)
		answer_line(answer, STYLE_FAINT, "The snapshot was taken with --redact, and holds no values.");
	else if (lister->hid_a_value && !lister->show_values)
		answer_line(answer, STYLE_FAINT, "Values may be secrets. --show-values shows them.");
}

struct error *query_object_fields(const struct snapshot *snapshot, uint32_t node,
				  const struct object_question *question, struct answer *answer)
{
	AUTO(lister_deinit)
	struct lister lister = {
		.snapshot = snapshot,
		.node = node,
		.type = snapshot_type_of(snapshot, node),
		.show_values = question->show_values,
		.answer = answer,
	};
	size_t top = lister.type->shape == SHAPE_ARRAY ? question->top : 0, unlisted = 0;
	TRY(list_members(&lister, top, &unlisted));
	if (lister.count || lister.type->shape != SHAPE_OBJECT)
		answer_blank_line(answer);
	show_own_value(&lister);
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "fields", TABLE_COLUMNS(columns) },
			     lister.count + unlisted, top, &table));
	for (size_t row = 0; row < table->row_count; row++)
		fill_row(&lister, &lister.members[row], table_row(table, row));
	explain_what_is_missing(&lister);
	return NULL;
}
