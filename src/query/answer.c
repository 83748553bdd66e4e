#include "query/answer.h"

#include "base/big_array.h"
#include "base/clock.h"

void answer_deinit(struct answer *answer)
{
	VEC_FOR_EACH (passage, &answer->passages) {
		if (!passage->table)
			continue;
		big_array_destroy(passage->table->cells);
		big_array_destroy(passage->table->kinds);
		big_array_destroy(passage->table->texts);
		free(passage->table);
	}
	passage_vec_deinit(&answer->passages);
	text_vec_deinit(&answer->warnings);
	json_decref(TAKE(answer->json));
	string_pool_deinit(&answer->strings);
}

#define KEEP_FORMATTED(answer, format)                                  \
	({                                                              \
		AUTO(drop_memory) char *formatted_ = FORMATTED(format); \
		answer_keep(answer, formatted_);                        \
	})

void answer_say(struct answer *answer, enum text_style style, const char *format, ...)
{
	passage_vec_push(&answer->passages, (struct passage){ .text = KEEP_FORMATTED(answer, format), .style = style });
}

void answer_line(struct answer *answer, enum text_style style, const char *format, ...)
{
	const char *text = KEEP_FORMATTED(answer, format);
	passage_vec_push(&answer->passages, (struct passage){ .text = text, .style = style, .ends_line = true });
}

void answer_blank_line(struct answer *answer)
{
	passage_vec_push(&answer->passages, (struct passage){ .text = "", .ends_line = true });
}

void answer_suggest(struct answer *answer, const char *command)
{
	answer_blank_line(answer);
	answer_say(answer, STYLE_PLAIN, "Next: ");
	answer_line(answer, STYLE_COMMAND, "%s", command);
	answer_set(answer, "next", json_text(command));
}

struct error *answer_add_table(struct answer *answer, const struct table_layout *layout, size_t row_count, size_t top,
			       struct table **ret)
{
	size_t shown = top ? MIN(top, row_count) : row_count;
	union cell *cells = NULL;
	TRY(BIG_ARRAY_CREATE(&cells, shown * layout->column_count));
	size_t columns_size = layout->column_count * sizeof(*layout->columns);
	*ret = xcalloc(1, sizeof(**ret) + columns_size);
	**ret = (struct table){ .layout = *layout, .row_count = shown, .omitted = row_count - shown, .cells = cells };
	(*ret)->layout.columns = memcpy(*ret + 1, layout->columns, columns_size);
	passage_vec_push(&answer->passages, (struct passage){ .table = *ret });
	return NULL;
}

const char *answer_unique_key(struct answer *answer, struct map *taken, const char *name)
{
	AUTO(buffer_deinit) struct buffer key = { 0 };
	text_append_repaired(&key, name);
	while (!map_add(taken, (uintptr_t)answer_keep(answer, buffer_text(&key))))
		buffer_append_u8(&key, '_');
	return answer_keep(answer, buffer_text(&key));
}

void answer_set(struct answer *answer, const char *key, json_t *value)
{
	if (!answer->json)
		answer->json = json_object();
	json_object_set_new(answer->json, key, value);
}

json_t *json_text(const char *text)
{
	if (!text)
		return json_null();
	AUTO(buffer_deinit) struct buffer repaired = { 0 };
	text_append_repaired(&repaired, text);
	return json_string_nocheck(buffer_text(&repaired));
}

void json_append_text(struct buffer *out, const char *text)
{
	json_t *string = json_text(text);
	AUTO(drop_memory) char *quoted = json_dumps(string, JSON_ENCODE_ANY);
	json_decref(string);
	text_append_safe_json(out, quoted);
}

json_t *json_nanoseconds(int64_t time)
{
	return json_real((double)time / SECOND);
}

void answer_warn(struct answer *answer, const char *format, ...)
{
	const char *text = KEEP_FORMATTED(answer, format);
	VEC_FOR_EACH (warning, &answer->warnings)
		if (*warning == text)
			return;
	text_vec_push(&answer->warnings, text);
}

void answer_warn_of(struct answer *answer, const struct snapshot *snapshot, const char *label)
{
	VEC_FOR_EACH (warning, &snapshot->warnings)
		answer_warn(answer, "%s%s%s", label ? label : "", label ? ": " : "", *warning);
	if (snapshot->estimated)
		answer_set(answer, "estimated", json_true());
}

void answer_warn_of_missing(struct answer *answer, const struct snapshot *snapshot, unsigned needed)
{
	if (!snapshot->bare)
		return;
	bool lacks_generations = false;
	VEC_FOR_EACH (span, &snapshot->graph.spans)
		lacks_generations |= span->generation == GENERATION_UNKNOWN;
	const char *origin = snapshot->mode == SNAPSHOT_GCDUMP ? "this .gcdump" : "a snapshot from heap events";
	if (needed & MISSING_FIELDS)
		answer_warn(answer, "%s has no field names; `heapwhy snapshot` of the process or of a core has them",
			    origin);
	if (needed & MISSING_VALUES)
		answer_warn(answer, "%s has no values and no lengths of arrays or strings", origin);
	if (needed & MISSING_GENERATIONS && lacks_generations)
		answer_warn(answer, "%s does not tell the generation of every object", origin);
	if (needed & MISSING_DEAD)
		answer_warn(answer, "%s may lack dead objects: it is usually made after a forced GC", origin);
}

void answer_warn_of_unlike_paths(struct answer *answer)
{
	answer_warn(answer,
		    "one snapshot has field names and another has none, so their paths do not match, and old objects "
		    "look like growth; compare two of one kind, or compare by type with `heapwhy diff`");
}
