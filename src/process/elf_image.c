#include "process/elf_image.h"

#include "base/file.h"
#include "base/reader.h"

#define OWN_CLASS (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)
#define MOST_DYNAMIC_SIZE (4 * KIB)
#define MOST_NAMES_SIZE MIB
#define MOST_DATA_SIZE (4 * MIB)

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define FOR_EACH_HEADER(header, image) \
	for (const elf_segment *header = (image)->headers; header < (image)->headers + (image)->header_count; header++)
// NOLINTEND(bugprone-macro-parentheses)

static size_t read_at(const struct elf_image *image, uint64_t place, void *data, size_t size)
{
	if (place > (uint64_t)INT64_MAX - size)
		return 0;
	return image->memory ? image->memory->read(image->memory, place, data, size)
			     : file_read_at(image->file, data, size, place);
}

static bool read_headers(struct elf_image *image)
{
	ElfW(Ehdr) file;
	if (read_at(image, image->base, &file, sizeof(file)) != sizeof(file) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != OWN_CLASS ||
	    file.e_phnum > ELF_IMAGE_MOST_HEADERS)
		return false;
	image->entry = file.e_entry;
	image->header_count = file.e_phnum;
	size_t size = file.e_phnum * sizeof(elf_segment);
	return read_at(image, image->base + file.e_phoff, image->headers, size) == size;
}

bool elf_image_of_file(int fd, struct elf_image *ret)
{
	*ret = (struct elf_image){ .file = fd };
	return read_headers(ret);
}

bool elf_image_at(struct memory *memory, uint64_t base, struct elf_image *ret)
{
	*ret = (struct elf_image){ .memory = memory, .file = -1, .base = base };
	return read_headers(ret);
}

uint64_t elf_image_linked_base(const struct elf_image *image)
{
	uint64_t low = UINT64_MAX;
	FOR_EACH_HEADER (header, image)
		if (header->p_type == PT_LOAD)
			low = MIN(low, header->p_vaddr);
	return align_down(low, (uint64_t)getpagesize());
}

uint64_t elf_image_size(const struct elf_image *image)
{
	uint64_t high = 0, low = elf_image_linked_base(image);
	FOR_EACH_HEADER (header, image)
		if (header->p_type == PT_LOAD)
			high = MAX(high, header->p_vaddr + header->p_memsz);
	return low < high ? align_up(high, (uint64_t)getpagesize()) - low : 0;
}

static const elf_segment *segment_at(const struct elf_image *image, uint64_t address)
{
	FOR_EACH_HEADER (header, image)
		if (header->p_type == PT_LOAD && address - header->p_vaddr < header->p_filesz)
			return header;
	return NULL;
}

bool elf_image_offset_of(const struct elf_image *image, uint64_t address, uint64_t *ret)
{
	const elf_segment *segment = segment_at(image, address);
	if (segment)
		*ret = segment->p_offset + (address - segment->p_vaddr);
	return segment;
}

/** Appends what there is of @size bytes at an @address of the linker's. */
static void append_linked(const struct elf_image *image, uint64_t address, size_t size, struct buffer *bytes)
{
	const elf_segment *segment = segment_at(image, address);
	if (!segment)
		return;
	uint64_t skipped = address - segment->p_vaddr;
	uint64_t place =
		image->memory ? image->base + (address - elf_image_linked_base(image)) : segment->p_offset + skipped;
	size = MIN(size, segment->p_filesz - skipped);
	bytes->size += read_at(image, place, buffer_reserve(bytes, size), size);
}

bool elf_image_has_symbol(const struct elf_image *image, const char *name)
{
	AUTO(buffer_deinit) struct buffer dynamic = { 0 }, names = { 0 };
	FOR_EACH_HEADER (header, image)
		if (header->p_type == PT_DYNAMIC && !dynamic.size)
			append_linked(image, header->p_vaddr, MIN(header->p_filesz, MOST_DYNAMIC_SIZE), &dynamic);
	uint64_t address = 0, size = 0;
	for (struct reader r = reader_over(dynamic.data, dynamic.size); reader_left(&r) >= sizeof(ElfW(Dyn));) {
		ElfW(Dyn) entry = { 0 };
		reader_copy(&r, &entry, sizeof(entry));
		address = entry.d_tag == DT_STRTAB ? entry.d_un.d_ptr : address;
		size = entry.d_tag == DT_STRSZ ? entry.d_un.d_val : size;
	}
	// glibc's loader relocates this entry, and musl's does not.
	if (image->memory && address >= image->base)
		address += elf_image_linked_base(image) - image->base;
	append_linked(image, address, MIN(size, MOST_NAMES_SIZE), &names);
	return names.size && memmem(names.data, names.size, name, strlen(name) + 1);
}

void elf_image_read_data(const struct elf_image *image, struct buffer *bytes)
{
	bytes->size = 0;
	FOR_EACH_HEADER (header, image)
		if (header->p_type == PT_LOAD && header->p_flags & PF_W)
			append_linked(image, header->p_vaddr, MIN(header->p_filesz, MOST_DATA_SIZE - bytes->size),
				      bytes);
}
