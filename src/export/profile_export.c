#include "export/profile_export.h"

#include "base/file.h"

#define FLUSH_SIZE (256 * KIB)

void profile_export_deinit(struct profile_export *export)
{
	buffer_deinit(&export->out);
}

struct error *profile_export_flush(struct profile_export *export, bool last)
{
	if (!last && export->out.size < FLUSH_SIZE)
		return NULL;
	TRY(file_write_all(export->fd, export->out.data, export->out.size, export->name));
	export->out.size = 0;
	return NULL;
}

size_t profile_thread_end(const struct profile *profile, size_t first)
{
	size_t end = first;
	while (end < profile->samples.count &&
	       profile->samples.items[end].thread == profile->samples.items[first].thread)
		end++;
	return end;
}
