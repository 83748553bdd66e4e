#include "cli/view/source_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>

#include "base/file.h"
#include "process/file_root.h"

#define MOST_MIB 8

struct error *source_folder_init(struct source_folder *folder, const char *path)
{
	AUTO(drop_memory) char *real = realpath(path ?: ".", NULL);
	int fd = real ? open(real, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	if (fd >= 0)
		*folder = (struct source_folder){ TAKE(real), fd };
	return fd < 0 && path ? error_hint(error_os(errno, "opening %s", path), "--source takes a folder.") : NULL;
}

void source_folder_deinit(struct source_folder *folder)
{
	if (folder->path)
		close(folder->fd);
	free(TAKE(folder->path));
}

static bool has_extension(const char *path, const char *extension)
{
	const char *dot = strrchr(path, '.');
	return dot && strcasecmp(dot + 1, extension) == 0;
}

/** A recording from elsewhere can name any path, so its word alone does not make a file a source file. */
static bool is_source_name(const char *path)
{
	static const char *const extensions[] = { "cs", "csx", "cshtml", "razor", "xaml", "vb",  "vbhtml",
						  "fs", "fsx", "il",     "c",     "cc",   "cpp", "cxx",
						  "h",  "hh",  "hpp",    "hxx",   "inl",  "ipp", "tcc",
						  "s",  "rs",  "zig",    "go",    "swift" };
	for (size_t i = 0; i < ARRAY_LENGTH(extensions); i++)
		if (has_extension(path, extensions[i]))
			return true;
	return false;
}

/** With a slash before each part, and no "." or "..". The caller frees it. */
static char *plain_path(const char *path)
{
	AUTO(drop_memory) char *copy = xstrdup(path);
	struct buffer plain = { 0 };
	for (char *rest = copy; rest;) {
		const char *part = strsep(&rest, "/\\");
		if (strcmp(part, "..") == 0)
			while (plain.size && plain.data[--plain.size] != '/')
				continue;
		else if (*part && strcmp(part, ".") != 0)
			buffer_printf(&plain, "/%s", part);
	}
	return buffer_take_text(&plain);
}

static struct error *open_longest_end(struct source_file *file, const struct source_folder *folder, const char *path,
				      int *ret)
{
	AUTO(drop_memory) char *plain = plain_path(path);
	for (const char *end = plain; folder->path && end && *end; end = strchr(end + 1, '/')) {
		*ret = file_root_open(folder->fd, end);
		// A shorter end would be another file.
		if (*ret < 0 && errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG)
			return error_unsupported("%s is not a regular file that can be read", end + 1);
		if (*ret < 0)
			continue;
		AUTO(drop_memory) char *whole = xasprintf("%s%s", folder->path[1] ? folder->path : "", end);
		file->name = xstrdup(end + 1);
		file->is_exact = strcmp(whole, plain) == 0;
		return NULL;
	}
	return error_hint(
		error_not_found("%s is not below the source folder", path),
		"Start `heapwhy view` with `--source DIR`, where DIR is a folder that this path passes through.");
}

static void decode(struct buffer *bytes, struct buffer *text)
{
	bool is_big_endian = starts_with(buffer_text(bytes), "\xfe\xff");
	for (size_t i = 0; is_big_endian && i + 1 < bytes->size; i += 2) {
		uint8_t high = bytes->data[i];
		bytes->data[i] = bytes->data[i + 1];
		bytes->data[i + 1] = high;
	}
	size_t mark = starts_with(buffer_text(bytes), "\xef\xbb\xbf") ? 3 : 0;
	if (starts_with(buffer_text(bytes), "\xff\xfe"))
		buffer_append_utf16(text, bytes->data + 2, bytes->size / 2 - 1);
	else
		buffer_append(text, bytes->data + mark, bytes->size - mark);
}

/** Of the line break at @at, or 0. The C# compiler also counts NEL and Unicode's two separators. */
static size_t break_length(const char *at, bool is_csharp)
{
	static const char *const breaks[] = { "\r\n", "\n", "\r", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9" };
	for (size_t i = 0; i < (is_csharp ? ARRAY_LENGTH(breaks) : 3); i++)
		if (*at == *breaks[i] && starts_with(at, breaks[i]))
			return strlen(breaks[i]);
	return 0;
}

static void split_lines(struct source_file *file)
{
	bool is_csharp = has_extension(file->name, "cs");
	for (char *at = (char *)buffer_text(&file->text); *at;) {
		text_vec_push(&file->lines, at);
		while (*at && !break_length(at, is_csharp))
			at++;
		size_t length = break_length(at, is_csharp);
		*at = 0;
		at += length;
	}
}

struct error *source_file_read(struct source_file *file, const struct source_folder *folder, const char *path)
{
	if (!is_source_name(path))
		return error_unsupported("%s does not have the extension of a source file", path);
	AUTO(drop_fd) int fd = -1;
	TRY(open_longest_end(file, folder, path, &fd));
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_os(errno, "reading %s", file->name);
	if ((uint64_t)status.st_size > MOST_MIB * MIB)
		return error_unsupported("%s is larger than %d MiB", file->name, MOST_MIB);
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	size_t size = (size_t)status.st_size;
	size = file_read_at(fd, buffer_reserve(&bytes, size), size, 0);
	bytes.size = size;
	decode(&bytes, &file->text);
	if (strlen(buffer_text(&file->text)) != file->text.size)
		return error_hint(error_unsupported("%s is not text", file->name),
				  "Save it as UTF-8, or as UTF-16 with a byte order mark.");
	split_lines(file);
	return NULL;
}

void source_file_deinit(struct source_file *file)
{
	free(TAKE(file->name));
	text_vec_deinit(&file->lines);
	buffer_deinit(&file->text);
}
