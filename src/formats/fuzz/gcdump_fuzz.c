// A .gcdump. What the reader accepts, the graph builder must accept too.
#include "base/fuzz.h"
#include "formats/gcdump_heap.h"
#include "model/graph_builder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(graph_builder_deinit) struct graph_builder builder = graph_builder_make(PART_ALL);
	AUTO(drop_snapshot) struct snapshot *snapshot = NULL;
	bool was_read = !error_discard(gcdump_send(reader_over(data, size), "input", &builder.sink, &snapshot));
	if (was_read ? error_discard(graph_builder_finish(&builder)) : builder.snapshot != NULL)
		abort();
	return 0;
}
