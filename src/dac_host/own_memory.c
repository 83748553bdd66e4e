// Answers about the memory that the runtime has taken for itself, apart from objects.
#include "dac_host/host.h"

#define MOST_LOADER_HEAPS 64
#define STUB_HEAP_TYPES 5
#define HANDLE_SEGMENT_SIZE 0x10000
#define BYTES_PER_CARD_WORD 8192
#define MOST_CARD_TABLES 64

// .NET 6's card_table_info, which lies before a card table and heads the GC's other tables too.
#define CARD_INFO_SIZE 64
#define CARD_INFO_LOWEST_AT 8
#define CARD_INFO_SIZE_AT 48
#define CARD_INFO_NEXT_AT 56

static void emit_loader_block(uint64_t start, size_t size, int32_t is_current)
{
	(void)is_current;
	emit_range(start, start + size, DAC_RANGE_LOADER);
}

static bool emit_heaps_of_allocator(uint64_t domain)
{
	uint64_t allocator = 0, heaps[MOST_LOADER_HEAPS] = { 0 };
	int32_t kinds[MOST_LOADER_HEAPS] = { 0 }, count = 0;
	if (CALL(dac.sos13, SOS13_DOMAIN_ALLOCATOR, domain, OUT(&allocator)) < 0 ||
	    CALL(dac.sos13, SOS13_ALLOCATOR_HEAPS, allocator, MOST_LOADER_HEAPS, OUT(heaps), OUT(kinds), OUT(&count)) <
		    0)
		return false;
	for (int i = 0; i < count && i < MOST_LOADER_HEAPS; i++)
		if (heaps[i])
			CALL(dac.sos13, SOS13_TRAVERSE_LOADER_HEAP, heaps[i], (uintptr_t)kinds[i],
			     OUT(emit_loader_block));
	return true;
}

bool answer_loader_memory(struct dac_question question)
{
	(void)question;
	uint64_t domain = 0;
	uint32_t count;
	if (CALL(dac.sos, SOS_DOMAIN_LIST, 1, OUT(&domain), OUT(&count)) < 0)
		return false;
	if (dac.sos13)
		return emit_heaps_of_allocator(domain);
	struct domain_data data = { 0 };
	if (CALL(dac.sos, SOS_DOMAIN_DATA, domain, OUT(&data)) < 0)
		return false;
	for (size_t i = 0; i < LENGTH(data.loader_heaps); i++)
		CALL(dac.sos, SOS_TRAVERSE_LOADER_HEAP, data.loader_heaps[i], OUT(emit_loader_block));
	for (unsigned type = 0; type < STUB_HEAP_TYPES; type++)
		CALL(dac.sos, SOS_TRAVERSE_STUB_HEAP, domain, type, OUT(emit_loader_block));
	return true;
}

static bool emit_listed_tables(enum slot list)
{
	static struct memory_region_data batch[256];
	RELEASED void *regions = NULL;
	if (CALL(dac.sos13, list, OUT(&regions)) < 0 || !regions)
		return false;
	for (uint32_t count = 1; count;) {
		if (CALL(regions, ENUMERATOR_NEXT, LENGTH(batch), OUT(batch), OUT(&count)) < 0)
			return false;
		for (uint32_t i = 0; i < count && i < LENGTH(batch); i++)
			emit_range(batch[i].start, batch[i].start + batch[i].size, DAC_RANGE_BOOKKEEPING);
	}
	return true;
}

static uint64_t last_segment;

static void emit_segment_of(const struct handle_data *handle)
{
	uint64_t segment = handle->handle - handle->handle % HANDLE_SEGMENT_SIZE;
	if (segment != last_segment)
		emit_range(segment, segment + HANDLE_SEGMENT_SIZE, DAC_RANGE_BOOKKEEPING);
	last_segment = segment;
}

/** The GC keeps the table's address less the cards below its lowest address. Older tables linger in a list. */
static bool emit_card_tables(const struct heap_details *heap)
{
	uint64_t table = heap->card_table + heap->lowest / BYTES_PER_CARD_WORD * sizeof(uint32_t);
	if (target_u64(table - CARD_INFO_SIZE + CARD_INFO_LOWEST_AT) != heap->lowest)
		return false;
	for (unsigned i = 0; table && i < MOST_CARD_TABLES; i++) {
		uint64_t info = table - CARD_INFO_SIZE;
		emit_range(info, info + target_u64(info + CARD_INFO_SIZE_AT), DAC_RANGE_BOOKKEEPING);
		table = target_u64(info + CARD_INFO_NEXT_AT);
	}
	return true;
}

bool emit_bookkeeping(const struct heap_details *heap)
{
	if (dac.sos13)
		return emit_listed_tables(SOS13_BOOKKEEPING) && emit_listed_tables(SOS13_HANDLE_TABLES);
	last_segment = 0;
	return emit_card_tables(heap) && visit_handles(emit_segment_of);
}
