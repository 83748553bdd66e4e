#include "clr/app_config.h"

#include "base/file.h"
#include "base/file_name.h"
#include "process/bundle.h"
#include "process/file_root.h"

#define SUFFIX ".runtimeconfig.json"
#define MOST_CONFIG_SIZE MIB

static int open_config(const struct process *process)
{
	AUTO(drop_fd) int program = process_open_program(process);
	AUTO(drop_memory) char *bundled = bundle_find_name(program, SUFFIX);
	if (bundled)
		return bundle_extract(program, bundled);
	AUTO(drop_memory) char *file = xasprintf("%s.dll", process->name);
	VEC_FOR_EACH (mapping, &process->mappings.list) {
		if (strcmp(path_file_name(mapping->path), file) != 0)
			continue;
		AUTO(drop_memory) char *folder = path_folder(mapping->path);
		AUTO(drop_memory) char *path = xasprintf("%s/%s" SUFFIX, folder, process->name);
		return file_root_open(process->root, path);
	}
	return -1;
}

json_t *app_config_read(const struct process *process)
{
	AUTO(drop_fd) int fd = open_config(process);
	AUTO(drop_memory) char *text = xcalloc(1, MOST_CONFIG_SIZE + 1);
	file_read_at(fd, text, MOST_CONFIG_SIZE, 0);
	// A byte order mark may come first.
	json_t *whole = json_loads(strchrnul(text, '{'), 0, NULL);
	json_t *properties = json_incref(json_object_get(json_object_get(whole, "runtimeOptions"), "configProperties"));
	json_decref(whole);
	return properties;
}

/** The settings' file has the app's name, whatever the program has been renamed to. */
char *app_config_find_bundled_assembly(const struct process *process)
{
	AUTO(drop_fd) int program = process_open_program(process);
	AUTO(drop_memory) char *config = bundle_find_name(program, SUFFIX);
	return config ? xasprintf("%.*s.dll", (int)(strlen(config) - strlen(SUFFIX)), config) : NULL;
}
