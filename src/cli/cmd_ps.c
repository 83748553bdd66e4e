#include "capture/targets.h"
#include "cli/command.h"
#include "cli/output.h"

// As `docker ps` shows it.
#define SHORT_CONTAINER_ID 12

static const struct column columns[] = {
	{ "pid", "PID", COLUMN_ID },        { "name", "Name", COLUMN_TEXT },    { "runtime", "Runtime", COLUMN_TEXT },
	{ "rss", "RSS", COLUMN_BYTES },     { "limit", "Limit", COLUMN_BYTES }, { "container", NULL, COLUMN_TEXT },
	{ NULL, "Container", COLUMN_TEXT },
};

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static struct error *run(const struct arguments *arguments)
{
	TRY(proc_check());
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	AUTO(answer_deinit) struct answer answer = { 0 };
	const struct table_layout layout = { .key = "processes",
					     TABLE_COLUMNS(columns),
					     .not_in_text = !list.targets.count };
	struct table *table = NULL;
	TRY(answer_add_table(&answer, &layout, list.targets.count, arguments->top, &table));
	for (size_t row = 0; row < table->row_count; row++) {
		const struct target *target = &list.targets.items[row];
		const struct cgroup_facts *cgroup = &target->cgroup;
		const char *short_id =
			string_pool_format(&answer.strings, "%.*s", SHORT_CONTAINER_ID, cgroup->container);
		TABLE_SET_ROW(table, row, { target->process->pid }, { .text = target->process->name },
			      { .text = unless_empty(target->runtime.version) },
			      { (int64_t)process_resident_bytes(target->process) },
			      { cgroup->memory_limit ? (int64_t)cgroup->memory_limit : CELL_UNKNOWN },
			      { .text = unless_empty(cgroup->container) }, { .text = unless_empty(short_id) });
	}
	if (!list.targets.count)
		answer_line(&answer, STYLE_PLAIN, "No .NET process is visible from here.");
	if (list.hidden)
		answer_warn(&answer, "%zu more run as another user; run heapwhy as root to see them", list.hidden);
	return command_print(arguments, &answer);
}

const struct command ps_command = {
	.name = "ps",
	.usage = "",
	.summary = "List the .NET processes, also those in containers",
	.options = OPTIONS_TABLE OPTIONS_VIA,
	.run = run,
};
