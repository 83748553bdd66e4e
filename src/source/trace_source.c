#include "source/trace_source.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/trace_profile.h"
#include "process/file_root.h"

static int open_below_root(void *root, const char *path)
{
	return file_root_open(*(const int *)root, path);
}

struct error *source_load_profile(struct source *source, const struct capture_options *options, struct profile **ret)
{
	AUTO(drop_fd) int root = FILE_ROOT_OWN;
	if (options->sysroot)
		root = open(options->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (options->sysroot && root < 0)
		return error_hint(error_os(errno, "opening %s", options->sysroot), "Check --sysroot.");
	AUTO(drop_trace_decoder)
	struct trace_decoder *decoder = trace_decoder_create(open_below_root, &root, options->symbols);
	struct nettrace_sink sink = trace_decoder_sink(decoder);
	struct nettrace_summary summary;
	TRY(source_read_trace(source, &sink, &summary));
	*ret = trace_decoder_finish(decoder, &summary);
	return NULL;
}
