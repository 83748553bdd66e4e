#include "symbols/native.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "symbols/folder.h"
#include "symbols/native_names.h"
#include "symbols/native_worker.h"

// The worker limits its own CPU time. This is for a file system that hangs.
#define MOST_WAIT (30 * SECOND)
#define MOST_MESSAGES 100000

/** What is asked of a file. It falls each time that the file ends a new worker. */
enum depth {
	DEPTH_NOTHING,
	DEPTH_NAMES,
	DEPTH_LINES,
};

struct native_file {
	const char *path;
	uint64_t inode;
	enum depth depth;
	uint32_t loaded_by; // the number of the last worker that was given it
	bool in_framework, has_warning;
	struct map answers; // by offset: the index of the innermost frame in `known`
};
DEFINE_VEC(native_file_vec, struct native_file);

struct known_frame {
	struct frame frame;
	bool is_outermost;
};
DEFINE_VEC(known_frame_vec, struct known_frame);

struct native_symbols {
	symbols_opener *open;
	void *context;
	struct symbol_folder folder;
	struct string_pool strings;
	struct text_vec warnings;
	struct string_pool file_keys;
	struct native_file_vec files; // by key
	struct known_frame_vec known;
	struct native_worker worker;
	uint32_t worker_number; // from 1
};

struct native_symbols *native_symbols_create(symbols_opener *open, void *context, const char *folder)
{
	struct native_symbols *symbols = xcalloc(1, sizeof(*symbols));
	symbols->open = open;
	symbols->context = context;
	symbol_folder_init(&symbols->folder, folder, SYMBOL_FILES_ALL, &symbols->warnings);
	return symbols;
}

void native_symbols_destroy(struct native_symbols *symbols)
{
	if (!symbols)
		return;
	native_worker_stop(&symbols->worker);
	VEC_FOR_EACH (file, &symbols->files)
		map_deinit(&file->answers);
	native_file_vec_deinit(&symbols->files);
	known_frame_vec_deinit(&symbols->known);
	string_pool_deinit(&symbols->file_keys);
	text_vec_deinit(&symbols->warnings);
	string_pool_deinit(&symbols->strings);
	symbol_folder_deinit(&symbols->folder);
	free(symbols);
}

const struct text_vec *native_symbols_warnings(const struct native_symbols *symbols)
{
	return &symbols->warnings;
}

static void warn(struct native_symbols *symbols, struct native_file *file, const char *sentence)
{
	if (!file->has_warning)
		text_vec_push(&symbols->warnings,
			      string_pool_format(&symbols->strings, "Native frames in %s are incomplete: %s",
						 symbol_file_name(file->path), sentence));
	file->has_warning = true;
}

static int open_in_target(const struct native_symbols *symbols, const char *path)
{
	return symbols->open ? symbols->open(symbols->context, path) : -1;
}

static int open_mapped_file(struct native_symbols *symbols, struct native_file *file)
{
	AUTO(drop_fd) int fd = open_in_target(symbols, file->path);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		warn(symbols, file, "the file cannot be opened. It may have been deleted since it was loaded.");
	// overlayfs may put a layer's number in the high bits, and not show it in the process's map.
	else if (file->inode && (uint32_t)status.st_ino != (uint32_t)file->inode)
		warn(symbols, file, "the file was replaced after it was loaded. Restart the process to get names.");
	else
		return take_fd(&fd);
	return -1;
}

static bool send_file(struct native_symbols *symbols, const struct native_message *request)
{
	AUTO(text_vec_deinit) struct text_vec paths = { 0 };
	AUTO(drop_fd) int fd = -1;
	const char *path = NULL;
	if (request->kind == NATIVE_OPEN_IN_TARGET)
		fd = open_in_target(symbols, request->text);
	else
		symbol_folder_find(&symbols->folder, request->text, &paths);
	if (request->number < paths.count) {
		path = paths.items[request->number];
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	}
	return native_channel_send(&symbols->worker.channel,
				   &(struct native_message){ .kind = NATIVE_OPENED, .text = path, .fd = fd });
}

static struct frame make_frame(struct native_symbols *symbols, const struct native_file *file, const char *function,
			       const char *source, uint32_t line)
{
	bool has_line = *source && line;
	return (struct frame){
		.function = *function ? string_pool_add(&symbols->strings, function) : NULL,
		.assembly = symbol_file_name(file->path),
		.file = has_line ? string_pool_add(&symbols->strings, source) : NULL,
		.line = has_line ? line : 0,
		.in_framework = file->in_framework || native_is_standard_function(function, source),
	};
}

static bool take_answer(struct native_symbols *symbols, struct native_file *file, struct frame_vec *frames)
{
	struct native_message message;
	for (unsigned i = 0; i < MOST_MESSAGES && native_channel_receive(&symbols->worker.channel, MOST_WAIT, &message);
	     i++) {
		drop_fd(&message.fd);
		switch (message.kind) {
		case NATIVE_OPEN_IN_TARGET:
		case NATIVE_OPEN_IN_FOLDER:
			if (!send_file(symbols, &message))
				return false;
			break;
		case NATIVE_FRAME:
			frame_vec_push(frames, make_frame(symbols, file, message.text, message.source,
							  (uint32_t)message.number));
			break;
		case NATIVE_PROBLEM:
			warn(symbols, file, message.text);
			break;
		default:
			return message.kind == NATIVE_DONE;
		}
	}
	return false;
}

/** Tells whether the worker is still of use. */
static bool ask_worker(struct native_symbols *symbols, struct native_file *file, uint64_t offset,
		       struct frame_vec *frames)
{
	AUTO(drop_fd) int fd = -1;
	if (file->loaded_by != symbols->worker_number && (fd = open_mapped_file(symbols, file)) < 0) {
		file->depth = DEPTH_NOTHING;
		return true;
	}
	file->loaded_by = symbols->worker_number;
	struct native_message request = {
		.kind = file->depth == DEPTH_LINES ? NATIVE_FIND : NATIVE_FIND_NAME,
		.file = (uint32_t)(file - symbols->files.items),
		.number = offset,
		.text = file->path,
		.fd = fd,
	};
	return native_channel_send(&symbols->worker.channel, &request) && take_answer(symbols, file, frames);
}

static void look_up(struct native_symbols *symbols, struct native_file *file, uint64_t offset, struct frame_vec *frames)
{
	while (file->depth != DEPTH_NOTHING) {
		bool worker_is_new = !symbols->worker.pid;
		if (worker_is_new) {
			AUTO(drop_error) struct error *error = native_worker_start(&symbols->worker);
			if (error) {
				warn(symbols, file, string_pool_format(&symbols->strings, "%s.", error->message));
				return;
			}
			symbols->worker_number++;
		}
		if (ask_worker(symbols, file, offset, frames))
			return;
		frames->count = 0;
		native_worker_stop(&symbols->worker);
		// An older one may have been idle, or have spent its memory on other files.
		if (worker_is_new) {
			file->depth--;
			warn(symbols, file, "its debug information is damaged, or too large for the memory at hand.");
		}
	}
}

static struct native_file *file_at(struct native_symbols *symbols, const struct native_place *place)
{
	AUTO(drop_memory) char *key = xasprintf("%" PRIx64 " %s", place->inode, place->path);
	uint32_t id = string_pool_id(&symbols->file_keys, key, strlen(key));
	if (id == symbols->files.count) {
		bool has_file = *place->path == '/' && !starts_with(place->path, "/memfd:");
		native_file_vec_push(&symbols->files, (struct native_file){
							      .path = string_pool_add(&symbols->strings, place->path),
							      .inode = place->inode,
							      .depth = has_file ? DEPTH_LINES : DEPTH_NOTHING,
							      .in_framework = native_is_framework_file(place->path),
						      });
	}
	return &symbols->files.items[id];
}

void native_symbols_find(struct native_symbols *symbols, const struct native_place *place, struct frame_vec *frames)
{
	struct native_file *file = file_at(symbols, place);
	file->has_warning |= place->is_quiet;
	frames->count = 0;
	uint32_t first = map_get(&file->answers, place->offset);
	if (first != MAP_ABSENT) {
		for (const struct known_frame *known = &symbols->known.items[first];; known++) {
			frame_vec_push(frames, known->frame);
			if (known->is_outermost)
				return;
		}
	}

	look_up(symbols, file, place->offset, frames);
	if (!frames->count)
		frame_vec_push(frames, make_frame(symbols, file, "", "", 0));
	map_put(&file->answers, place->offset, (uint32_t)symbols->known.count);
	for (size_t i = 0; i < frames->count; i++)
		known_frame_vec_push(&symbols->known, (struct known_frame){ frames->items[i], i + 1 == frames->count });
}
