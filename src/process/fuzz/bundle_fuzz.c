// Takes the input for a program, and asks for its symbols, its variables and the files in its bundle.
#include "base/fuzz.h"
#include "process/bundle.h"
#include "process/elf_image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(drop_fd) int fd = fuzz_file_create(data, size);
	struct elf_image image;
	if (elf_image_of_file(fd, &image)) {
		elf_image_size(&image);
		elf_image_has_symbol(&image, "DotNetRuntimeInfo");
	}
	static const char *const suffixes[] = { ".dll", ".json" };
	for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
		AUTO(drop_memory) char *name = bundle_find_name(fd, suffixes[i]);
		int copy = bundle_extract(fd, name ?: "");
		drop_fd(&copy);
	}
	return 0;
}
