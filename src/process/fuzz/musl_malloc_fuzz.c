// Takes the input for the [heap] of a process on musl, with zeros after its end.
#include <sys/mman.h>

#include "base/fuzz.h"
#include "process/image.h"
#include "process/musl_malloc.h"

#define HEAP_START 0x10000
#define HEAP_SIZE (4 * MEMORY_PAGE)

static size_t read_nothing(struct memory *memory, uint64_t address, void *data, size_t size)
{
	(void)memory, (void)address, (void)data, (void)size;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t heap[HEAP_SIZE] = { 0 };
	memcpy(heap, data, MIN(size, sizeof(heap)));
	struct memory nothing = { read_nothing };
	AUTO(image_deinit) struct image image = image_make(&nothing);
	image_add(&image, (struct extent){ HEAP_START, sizeof(heap), heap });
	AUTO(mappings_deinit) struct mappings mappings = { 0 };
	mappings_add(&mappings, (struct mapping){ HEAP_START, HEAP_START + HEAP_SIZE, .protection = PROT_WRITE },
		     "[heap]");
	AUTO(musl_malloc_deinit) struct musl_malloc state = { 0 };
	musl_malloc_read(&state, &image.memory, &mappings, &(struct resident_pages){ 0 });
	return 0;
}
