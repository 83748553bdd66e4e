// The server GC has a handle table for each processor, but before .NET 11 the DAC walks only as many as there are heaps
// now, and the adaptive GC changes that number. So while it lists handles, the DAC is told that there are more heaps.
// No interface tells where the tables or the number of heaps are: we watch what the DAC reads.
#include <string.h>

#include "dac_host/host.h"

#define MOST_TABLES 8192
#define SEGMENT_SIZE 65536
#define SEGMENT_HEADER_SIZE 4096
#define UNUSED_HANDLE_TYPE 4
#define TABLE_HEAD_SIZE 256
#define NOTED_READS 32

static uint64_t heap_count_address;
static uint32_t table_count;
static uint64_t noted[NOTED_READS];
static unsigned noted_count;

static void note_last_number(uint64_t address, void *data, uint32_t size)
{
	(void)data;
	if (size == sizeof(uint32_t))
		heap_count_address = address;
}

static void note_first_pointers(uint64_t address, void *data, uint32_t size)
{
	(void)data;
	if (address == heap_count_address)
		noted_count = 0;
	else if (size == sizeof(uint64_t) && noted_count < NOTED_READS)
		noted[noted_count++] = address;
}

static void raise_heap_count(uint64_t address, void *data, uint32_t size)
{
	if (address == heap_count_address && size == sizeof(table_count))
		memcpy(data, &table_count, size);
}

/** The DAC reads nothing that it has cached. */
static void watch_afresh(read_watcher *watcher)
{
	CALL(dac.process, PROCESS_FLUSH, 0);
	target_watcher = watcher;
}

/** A table points to a segment, whose packed header points back. Both offsets vary with the version. */
static bool is_table(uint64_t table)
{
	for (uint64_t field = 0; table && field < TABLE_HEAD_SIZE; field += sizeof(uint64_t)) {
		uint64_t segment = target_u64(table + field);
		for (uint64_t offset = 0; segment && segment % SEGMENT_SIZE == 0 && offset < SEGMENT_HEADER_SIZE;
		     offset++)
			if (target_u64(segment + offset) == table)
				return true;
	}
	return false;
}

/** Returns 0 if the DAC's way to the tables was not recognised. */
static uint32_t count_tables(void)
{
	uint32_t count = 0;
	heap_count_address = 0;
	watch_afresh(note_last_number);
	CALL(dac.sos, SOS_SERVER_HEAPS, 0, 0, OUT(&count));

	const uint32_t type = UNUSED_HANDLE_TYPE;
	struct handle_data handle;
	RELEASED void *handles = NULL;
	noted_count = 0;
	watch_afresh(note_first_pointers);
	if (CALL(dac.sos, SOS_HANDLES_OF_TYPES, OUT(&type), 1, OUT(&handles)) >= 0 && handles)
		CALL(handles, ENUMERATOR_NEXT, 1, OUT(&handle), OUT(&count));
	target_watcher = NULL;

	count = 0;
	for (unsigned i = 0; !count && i < noted_count; i++)
		while (count < MOST_TABLES && is_table(target_u64(noted[i] + count * sizeof(uint64_t))))
			count++;
	return count;
}

bool handle_tables_reveal(void)
{
	struct gc_data gc = { 0 };
	if (CALL(dac.sos, SOS_GC_DATA, OUT(&gc)) < 0)
		return false;
	if (!gc.server)
		return true;
	// Neither the tables nor their number change after start-up.
	if (!table_count)
		table_count = count_tables();
	if (table_count > gc.heap_count)
		watch_afresh(raise_heap_count);
	return table_count >= gc.heap_count;
}

void handle_tables_restore(void)
{
	if (target_watcher)
		watch_afresh(NULL);
}
