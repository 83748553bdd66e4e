#include "export/gcdump_report.h"

#include "query/text.h"

struct row {
	const struct gcdump_type *type;
	uint32_t count;
};

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	if (a->type->default_size != b->type->default_size)
		return COMPARE(b->type->default_size, a->type->default_size);
	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->type, b->type);
}

static void append_row(const struct row *row, struct buffer *text)
{
	const char *module = basename(row->type->module);
	buffer_printf(text, "%15s  %8s  ", text_count(row->type->default_size).text, text_count(row->count).text);
	text_append_safe(text, row->type->name);
	if (*module) {
		buffer_append_text(text, "  [");
		text_append_safe(text, module);
		buffer_append_text(text, "]");
	}
	buffer_append_text(text, "\n");
}

void gcdump_report(const struct gcdump_file *file, bool with_references, struct buffer *text)
{
	AUTO(drop_memory) struct row *rows = xcalloc(file->types.count, sizeof(*rows));
	for (size_t i = 0; i < file->types.count; i++)
		rows[i].type = &file->types.items[i];
	for (uint32_t index = 0; index < file->node_count; index++)
		rows[gcdump_file_node(file, index).type].count++;
	qsort(rows, file->types.count, sizeof(*rows), compare_rows);

	buffer_printf(text, "%15s  GC Heap bytes\n", text_count(file->total_size).text);
	buffer_printf(text, "%15s  GC Heap objects\n", text_count(file->node_count).text);
	if (with_references)
		buffer_printf(text, "%15s  Total references\n", text_count(file->reference_count).text);
	buffer_printf(text, "\n%15s  %8s  Type\n", "Object Bytes", "Count");
	for (size_t i = 0; i < file->types.count; i++)
		if (rows[i].count && rows[i].type->default_size && *rows[i].type->name)
			append_row(&rows[i], text);
}
