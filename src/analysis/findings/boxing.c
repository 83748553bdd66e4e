// Numbers, enums and structs that are kept as objects.
#include "analysis/findings/waste.h"

#define KIND "boxing"
#define COST_OF_BOX (3 * WORD_SIZE) // beside its value: the header, the type pointer and the reference to it

/** By type of the holder tree. */
static bool *find_boxes(const struct inspection *inspection)
{
	const struct type_vec *types = &inspection->snapshot->types;
	const struct holder_type_vec *named = &inspection->history->tree.types;
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	VEC_FOR_EACH (type, types)
		if (known_is_box(types, type) && strcmp(type->name, "System.Enum") != 0)
			string_pool_add(&names, type->name);
	size_t box_count = names.strings.count;
	bool *is_box = xcalloc(named->count + 1, sizeof(*is_box));
	for (size_t i = 0; i < named->count; i++)
		is_box[i] = string_pool_id(&names, named->items[i].name, SIZE_MAX) < box_count;
	return is_box;
}

static struct error *inspect(struct inspection *inspection)
{
	const struct holder_tree *tree = &inspection->history->tree;
	const struct census *census = inspection->census;
	AUTO(waste_deinit) struct waste waste = { 0 };
	TRY(waste_init(&waste, inspection));
	AUTO(drop_memory) bool *is_box = find_boxes(inspection);
	for (uint32_t holder = 0; holder < census->holder_count; holder++) {
		uint64_t count = census->own[holder].count;
		if (!holder_is_root(tree, holder) && is_box[tree->holders[holder].type] &&
		    bitset_has(waste.is_open, holder))
			waste.by_holder[holder] = (struct saving){ .bytes = count * COST_OF_BOX, .count = count };
	}
	struct finding *finding = waste_report(&waste, KIND, "boxes");
	if (!finding)
		return NULL;
	finding->title = inspection_text(inspection, "%s %s boxed values, such as %s", waste_say_who_holds(&waste),
					 text_count(waste.count).text, finding->type);
	inspection_add_evidence(inspection, finding, "Each box takes %d bytes more than its value.", COST_OF_BOX);
	finding->advice = "Declare the field or the collection with the value's own type, and not as object or an "
			  "interface. If the values are few, share one box for each.";
	return NULL;
}

static void conclude(struct inspection *inspection)
{
	waste_drop_if_leaked(inspection, KIND);
}

const struct inspector boxing_inspector = {
	.subject = "boxing",
	.needs = NEED_VALUES,
	.inspect = inspect,
	.conclude = conclude,
};
