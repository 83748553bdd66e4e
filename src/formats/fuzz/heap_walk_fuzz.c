// A trace with a heap walk. What the reader accepts, the graph builder must accept too.
#include "base/fuzz.h"
#include "formats/heap_walk.h"
#include "model/graph_builder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(drop_fd) int fd = fuzz_file_create(data, size);
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_ALL);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	const struct heap_walk_input input = { .fd = fd, .name = "input" };
	bool was_read = !error_discard(heap_walk_send(&input, &builder.sink, &snapshot));
	if (was_read ? error_discard(graph_builder_finish(&builder)) : builder.snapshot != NULL)
		abort();
	return 0;
}
