#include "base/file_name.h"

#include <ctype.h>
#include <sys/stat.h>
#include <time.h>

const char *path_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *path_folder(const char *path)
{
	const char *slash = strrchr(path, '/');
	return xstrndup(path, slash ? (size_t)(slash - path) : 0);
}

char *file_name_harmless(const char *stem)
{
	char *safe = xstrndup(stem, 100);
	for (char *at = safe; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == safe || !strchr(".-", *at)))
			*at = '_';
	return safe;
}

char *file_name_for_now(const char *stem, const char *extension)
{
	AUTO(drop_memory) char *safe = file_name_harmless(stem);
	char when[32];
	struct tm parts;
	time_t now = time(NULL);
	strftime(when, sizeof(when), "%Y%m%d-%H%M%S", localtime_r(&now, &parts));
	char *name = xasprintf("%s-%s%s", safe, when, extension);
	struct stat existing;
	for (unsigned copy = 2; lstat(name, &existing) == 0; copy++) {
		free(name);
		name = xasprintf("%s-%s-%u%s", safe, when, copy, extension);
	}
	return name;
}

static bool forgoes_cache;

void cache_folder_forgo(void)
{
	forgoes_cache = true;
}

char *cache_folder(void)
{
	if (forgoes_cache)
		return NULL;
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	if (cache && *cache == '/')
		return xasprintf("%s/heapwhy", cache);
	return home && *home == '/' ? xasprintf("%s/.cache/heapwhy", home) : NULL;
}
