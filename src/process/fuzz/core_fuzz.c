// Opens an ELF core, and reads at the edges of all that it says it holds.
#include "base/fuzz.h"
#include "process/core_file.h"

static void read_around(struct core_file *core, uint64_t address)
{
	uint8_t bytes[64];
	memory_read(&core->image.memory, address, bytes, sizeof(bytes));
	memory_read(&core->image.memory, address - sizeof(bytes) / 2, bytes, sizeof(bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(drop_fd) int fd = fuzz_file_create(data, size);
	AUTO(drop_core_file) struct core_file *core = NULL;
	if (!core_file_recognise(fd) || core_file_is_program(fd) ||
	    error_discard(core_file_open(fd, "input", 0, NULL, &core)))
		return 0;
	// An input must not lead us to open this machine's files.
	mappings_deinit(&core->mappings);
	VEC_FOR_EACH (extent, &core->image.extents) {
		read_around(core, extent->address);
		read_around(core, extent->address + extent->size);
	}
	return 0;
}
