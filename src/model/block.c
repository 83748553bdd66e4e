#include "model/block.h"

static struct error *begin(struct block_sink *sink, struct snapshot *snapshot, const struct graph_extent *extent)
{
	return sink->next->begin(sink->next, snapshot, extent);
}

static struct error *put(struct block_sink *sink, unsigned worker, const struct block *block)
{
	return sink->next->put(sink->next, worker, block);
}

static void cancel(struct block_sink *sink)
{
	sink->next->cancel(sink->next);
}

struct block_sink block_sink_in_front_of(struct block_sink *next)
{
	return (struct block_sink){ next->parts, begin, put, cancel, next };
}
