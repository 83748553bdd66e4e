#include "capture/capture_resources.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file_name.h"
#include "clr/runtime.h"
#include "symbols/native.h"

#define CONTROL_BLOCK_WORDS 256 // glibc's has the start routine after 1.6 KiB
#define OUTER_STACK_WORDS 2048
#define FEWEST_NAMED 8 // a name costs a look into the library's symbols

static const char *describe_target(char *link, bool redacts)
{
	static const char anonymous[] = "anon_inode:";
	if (*link == '/') {
		char *name = strrchr(link, '/') + 1;
		if (redacts && *name && !descriptor_is_assembly(link))
			memcpy(name, "*", sizeof("*"));
		return link;
	}
	if (starts_with(link, anonymous))
		link += strlen(anonymous) + (link[strlen(anonymous)] == '[');
	link[strcspn(link, ":]")] = '\0';
	return link;
}

static void list_descriptors(const struct freeze *freeze, struct snapshot *snapshot)
{
	struct descriptor_group_vec *groups = &snapshot->memory.resources.descriptors;
	AUTO(drop_fd) int folder = openat(freeze->process->folder, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(u32_vec_deinit) struct u32_vec numbers = { 0 };
	AUTO(map_deinit) struct map by_target = { 0 };
	proc_list_ids(folder, ".", &numbers);
	VEC_FOR_EACH (number, &numbers) {
		char name[16], link[PATH_MAX];
		snprintf(name, sizeof(name), "%u", *number);
		ssize_t length = readlinkat(folder, name, link, sizeof(link) - 1);
		if (length <= 0)
			continue;
		link[length] = '\0';
		const char *target =
			string_pool_add(&snapshot->strings, describe_target(link, freeze->options->redact));
		uint32_t *index = map_entry(&by_target, (uintptr_t)target);
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)groups->count;
			descriptor_group_vec_push(groups, (struct descriptor_group){ target, 0 });
		}
		groups->items[*index].count++;
	}
}

static void read_limits(const struct process *process, struct resources *resources)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (!error_discard(process_read_file(process, "limits", &text)))
		resources->descriptor_limit = keyed_number(buffer_text(&text), "Max open files");
	if (error_discard(process_read_file(process, "../meminfo", &text)))
		return;
	resources->machine_total = keyed_number(buffer_text(&text), "MemTotal:") * KIB;
	resources->machine_available = keyed_number(buffer_text(&text), "MemAvailable:") * KIB;
}

/** The name of the library whose code is at @address, or NULL. */
static const char *library_at(const struct mappings *mappings, uint64_t address)
{
	const struct mapping *mapping = mappings_at(mappings, address);
	return mapping && mapping->protection & PROT_EXEC && *mapping->path == '/' ? path_file_name(mapping->path)
										   : NULL;
}

static bool only_starts_threads(const char *library)
{
	static const char *const prefixes[] = { "libc.so", "libc-", "libc++", "libstdc++", "libpthread", "ld-" };
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (starts_with(library, prefixes[i]))
			return true;
	return false;
}

/**
 * The one code pointer in glibc's record of a thread is its start routine. Where that is a wrapper, as for
 * std::thread, or missing, as with musl, this takes the outermost word of the stack that points into other code.
 */
static uint64_t find_start(struct memory *memory, const struct mappings *mappings, const struct thread *thread)
{
	uint64_t words[OUTER_STACK_WORDS], block = thread_control_block(thread), start = 0;
	bool has_block = memory_read(memory, block, words, CONTROL_BLOCK_WORDS * sizeof(*words));
	for (size_t i = 0; has_block && i < CONTROL_BLOCK_WORDS && !start; i++)
		start = library_at(mappings, words[i]) ? words[i] : 0;
	if (start && !only_starts_threads(library_at(mappings, start)))
		return start;
	uint64_t pointer = thread_stack_pointer(thread);
	size_t count = block > pointer ? MIN((block - pointer) / sizeof(*words), OUTER_STACK_WORDS) : 0;
	if (!memory_read(memory, block - count * sizeof(*words), words, count * sizeof(*words)))
		return start;
	while (count--) {
		uint64_t code = thread_code_address(words[count]);
		const char *library = library_at(mappings, code);
		if (library && !only_starts_threads(library))
			return code;
	}
	return start;
}

static void name_start(const struct freeze *freeze, const struct mapping *mapping, struct native_thread_group *group,
		       struct snapshot *snapshot)
{
	AUTO(drop_native_symbols)
	struct native_symbols *symbols =
		native_symbols_create(process_open_file, freeze->process, freeze->options->symbols);
	AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
	native_symbols_find(symbols, &(struct native_place){ mapping->path, mapping->inode, group->offset, false },
			    &frames);
	const struct frame *frame = frames.count ? &frames.items[frames.count - 1] : NULL;
	if (!frame || !frame->function)
		return;
	group->start.function = string_pool_add(&snapshot->strings, frame->function);
	group->start.file = frame->file ? string_pool_add(&snapshot->strings, frame->file) : NULL;
	group->start.line = frame->line;
}

static bool is_runtimes(const struct process *process, const char *path)
{
	const char *library = path_file_name(path), *program = process->mappings.program;
	if (program && strcmp(path, program) == 0)
		return runtime_form_of(process) == RUNTIME_IN_PROGRAM;
	return strcmp(library, RUNTIME_FILE) == 0 || starts_with(library, "libclrgc");
}

static void list_native_threads(const struct freeze *freeze, const struct mappings *mappings, struct snapshot *snapshot)
{
	AUTO(map_deinit) struct map managed = { 0 };
	AUTO(u64_vec_deinit) struct u64_vec starts = { 0 };
	VEC_FOR_EACH (thread, &freeze->state.threads)
		map_add(&managed, thread->id);
	VEC_FOR_EACH (thread, &freeze->image.threads)
		if (map_get(&managed, thread->id) == MAP_ABSENT)
			u64_vec_push(&starts, find_start(&freeze->memory->memory, mappings, thread));
	u64_vec_sort(&starts, compare_leading_u64);
	for (size_t first = 0, end = 0; first < starts.count; first = end) {
		uint64_t start = starts.items[first];
		while (end < starts.count && starts.items[end] == start)
			end++;
		struct native_thread_group group = { .start = { "", "" }, .count = end - first };
		const struct mapping *mapping = start ? mappings_at(mappings, start) : NULL;
		if (mapping) {
			group.start.assembly = string_pool_add(&snapshot->strings, path_file_name(mapping->path));
			group.start.in_framework = is_runtimes(freeze->process, mapping->path);
			group.offset = start - mapping->start + mapping->offset;
		}
		if (mapping && group.count >= FEWEST_NAMED && !group.start.in_framework)
			name_start(freeze, mapping, &group, snapshot);
		native_thread_group_vec_push(&snapshot->memory.resources.native_threads, group);
	}
}

void capture_resources(const struct freeze *freeze, const struct mappings *mappings, struct snapshot *snapshot)
{
	read_limits(freeze->process, &snapshot->memory.resources);
	list_descriptors(freeze, snapshot);
	list_native_threads(freeze, mappings, snapshot);
	snapshot->memory.resources.known = true;
}
