#include "query/memory.h"

#define MOST_NAMED 3

static int compare_processes(const void *left, const void *right)
{
	const struct container_process *a = left, *b = right;
	return a->anonymous != b->anonymous ? COMPARE(b->anonymous, a->anonymous) : COMPARE(a->pid, b->pid);
}

static int compare_mounts(const void *left, const void *right)
{
	const struct tmpfs_mount *a = left, *b = right;
	return a->used != b->used ? COMPARE(b->used, a->used) : strcmp(a->path, b->path);
}

static struct error *add_charges(const struct container_memory *container, json_t *rows, struct answer *answer)
{
	static const char *const names[CHARGE_COUNT + 1] = {
		[CHARGE_OWN_PRIVATE] = "this process: private",
		[CHARGE_OWN_SHARED] = "this process: shared",
		[CHARGE_OTHER_PROCESSES] = "other processes",
		[CHARGE_PAGE_CACHE] = "page cache",
		[CHARGE_TMPFS] = "tmpfs",
		[CHARGE_KERNEL] = "kernel",
		[CHARGE_SOCKETS] = "sockets",
		[CHARGE_COUNT] = "unexplained",
	};
	static const struct column columns[] = {
		{ NULL, "What", COLUMN_TEXT },
		{ NULL, "Charged", COLUMN_BYTES },
		{ NULL, "Share", COLUMN_SHARE },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_csv = true },
			     ARRAY_LENGTH(names), 0, &table));
	uint64_t rest = container->used;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		uint64_t bytes = i < CHARGE_COUNT ? container->charges[i] : rest;
		rest -= bytes;
		TABLE_SET_ROW(table, i, { .text = names[i] }, { bytes }, { column_share(bytes, container->used) });
		json_array_append_new(rows, json_pack("{s:s, s:I}", "name", names[i], "bytes", (json_int_t)bytes));
	}
	return NULL;
}

static json_t *list_others(const struct container_memory *container, size_t top, struct answer *answer)
{
	AUTO(container_process_vec_deinit) struct container_process_vec others = { 0 };
	VEC_FOR_EACH (other, &container->others)
		container_process_vec_push(&others, *other);
	container_process_vec_sort(&others, compare_processes);
	json_t *list = json_array();
	for (size_t i = 0; i < others.count && (!top || i < top); i++) {
		const struct container_process *other = &others.items[i];
		json_array_append_new(list, json_pack("{s:I, s:o, s:I}", "pid", (json_int_t)other->pid, "name",
						      json_text(other->name), "bytes", (json_int_t)other->anonymous));
		if (i < MOST_NAMED)
			answer_say(answer, STYLE_PLAIN, "%s%s (pid %u) %s",
				   i ? ", " : "Largest other processes: ", other->name, other->pid,
				   text_bytes(other->anonymous).text);
	}
	if (others.count)
		answer_line(answer, STYLE_PLAIN, ".");
	return list;
}

static json_t *list_mounts(const struct container_memory *container, size_t top, struct answer *answer)
{
	AUTO(tmpfs_mount_vec_deinit) struct tmpfs_mount_vec mounts = { 0 };
	VEC_FOR_EACH (mount, &container->mounts)
		tmpfs_mount_vec_push(&mounts, *mount);
	tmpfs_mount_vec_sort(&mounts, compare_mounts);
	json_t *list = json_array();
	for (size_t i = 0; i < mounts.count && (!top || i < top); i++) {
		const struct tmpfs_mount *mount = &mounts.items[i];
		json_array_append_new(list, json_pack("{s:o, s:I, s:I}", "path", json_text(mount->path), "bytes",
						      (json_int_t)mount->used, "size", (json_int_t)mount->size));
		if (i < MOST_NAMED)
			answer_say(answer, STYLE_PLAIN, "%s%s %s", i ? ", " : "Fullest tmpfs mounts: ", mount->path,
				   text_bytes(mount->used).text);
	}
	if (mounts.count)
		answer_line(answer, STYLE_PLAIN, ".");
	return list;
}

struct error *query_container_memory(const struct container_memory *container, size_t top, struct answer *answer)
{
	if (!container->cgroup_version) {
		answer_set(answer, "container", json_null());
		return NULL;
	}
	json_t *rows = json_array();
	json_t *json =
		json_pack("{s:I, s:o, s:I, s:I, s:o}", "cgroup_version", (json_int_t)container->cgroup_version, "limit",
			  container->limit ? json_integer(container->limit) : json_null(), "used",
			  (json_int_t)container->used, "idle_cache", (json_int_t)container->idle_cache, "rows", rows);
	answer_set(answer, "container", json);
	answer_blank_line(answer);
	answer_say(answer, STYLE_STRONG, "The container uses %s", text_bytes(container->used).text);
	if (container->limit)
		answer_say(answer, STYLE_STRONG, " of %s", text_bytes(container->limit).text);
	answer_line(answer, STYLE_PLAIN, ". %s of that is idle page cache, which the kernel can drop.",
		    text_bytes(container->idle_cache).text);
	TRY(add_charges(container, rows, answer));
	json_object_set_new(json, "processes", list_others(container, top, answer));
	json_object_set_new(json, "tmpfs", list_mounts(container, top, answer));
	return NULL;
}
