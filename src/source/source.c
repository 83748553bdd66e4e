// No kind of source can be opened yet.
#include "source/source.h"

void source_fit_to_machine(void)
{
}

struct error *source_open(const char *argument, const struct capture_options *options, struct source **ret)
{
	(void)options, (void)ret;
	return error_unsupported("this build cannot open %s", argument ? argument : "a process");
}

void source_destroy(struct source *source)
{
	(void)source;
}

const char *source_argument(const struct source *source)
{
	(void)source;
	return "";
}

bool source_is_live(const struct source *source)
{
	(void)source;
	return false;
}

size_t source_snapshot_count(const struct source *source)
{
	(void)source;
	return 0;
}

struct error *source_load(struct source *source, size_t index, unsigned parts, struct snapshot **ret)
{
	(void)source, (void)index, (void)parts, (void)ret;
	return error_unsupported("this build cannot load a snapshot");
}

struct error *source_send(struct source *source, size_t index, struct block_sink *sink, struct snapshot **ret)
{
	(void)sink;
	return source_load(source, index, 0, ret);
}
