#include "symbols/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <strings.h>

const char *symbol_file_name(const char *path)
{
	const char *name = path + strlen(path);
	while (name > path && name[-1] != '/' && name[-1] != '\\')
		name--;
	return name;
}

static int compare_paths(const void *a, const void *b)
{
	const char *first = *(const char *const *)a;
	const char *second = *(const char *const *)b;
	int by_name = strcasecmp(symbol_file_name(first), symbol_file_name(second));
	return by_name ? by_name : strcmp(first, second);
}

static bool is_wanted(const char *name)
{
	const char *suffix = strrchr(name, '.');
	return suffix &&
	       (strcasecmp(suffix, ".pdb") == 0 || strcasecmp(suffix, ".dll") == 0 || strcasecmp(suffix, ".exe") == 0);
}

static struct error *list_files(struct symbol_folder *folder, const char *path, bool wants_all)
{
	DIR *probe = opendir(path);
	if (!probe)
		return error_os(errno, "opening %s", path);
	closedir(probe);

	// Links are followed, since a Kubernetes volume is made of them; fts notices cycles.
	FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return error_os(errno, "reading %s", path);
	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info == FTS_F && (wants_all || is_wanted(entry->fts_name)))
			text_vec_push(&folder->paths, string_pool_add(&folder->strings, entry->fts_path));
	fts_close(walk);
	text_vec_sort(&folder->paths, compare_paths);
	return NULL;
}

void symbol_folder_init(struct symbol_folder *folder, const char *path, enum symbol_files files,
			struct text_vec *warnings)
{
	*folder = (struct symbol_folder){ 0 };
	AUTO(drop_error) struct error *error = path ? list_files(folder, path, files == SYMBOL_FILES_ALL) : NULL;
	if (error)
		text_vec_push(warnings,
			      string_pool_format(&folder->strings, "--symbols is not used: %s.", error->message));
}

void symbol_folder_deinit(struct symbol_folder *folder)
{
	text_vec_deinit(&folder->paths);
	string_pool_deinit(&folder->strings);
}

void symbol_folder_find(const struct symbol_folder *folder, const char *name, struct text_vec *paths)
{
	const char **items = folder->paths.items;
	size_t at = 0;
	for (size_t end = folder->paths.count; at < end;) {
		size_t middle = at + (end - at) / 2;
		if (strcasecmp(symbol_file_name(items[middle]), name) < 0)
			at = middle + 1;
		else
			end = middle;
	}
	for (; at < folder->paths.count && strcasecmp(symbol_file_name(items[at]), name) == 0; at++)
		text_vec_push(paths, items[at]);
}
