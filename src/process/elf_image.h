// The parts of an ELF program that its program headers lead to, either in its file or where it is loaded.
#pragma once

#include <link.h>

#include "base/buffer.h"
#include "process/memory.h"

#define ELF_IMAGE_MOST_HEADERS 64

typedef ElfW(Phdr) elf_segment;

struct elf_image {
	struct memory *memory; // NULL for a file
	int file;
	uint64_t base;
	uint64_t entry; // the linker's address of the first instruction
	elf_segment headers[ELF_IMAGE_MOST_HEADERS];
	size_t header_count;
};

// Both give false for anything but ELF of our own word size. The image borrows what it is read from.
bool elf_image_of_file(int fd, struct elf_image *ret);
bool elf_image_at(struct memory *memory, uint64_t base, struct elf_image *ret);

/** The address that the linker gave its first byte. */
uint64_t elf_image_linked_base(const struct elf_image *image);

/** Where the file has the byte at an @address of the linker's. */
bool elf_image_offset_of(const struct elf_image *image, uint64_t address, uint64_t *ret);

/** How much address space it takes when loaded, with the zeroed data that no file backs. */
uint64_t elf_image_size(const struct elf_image *image);

/** Whether it exports or imports a symbol of that name. */
bool elf_image_has_symbol(const struct elf_image *image, const char *name);

/** Replaces @bytes by its initialised variables, or by their first few MiB. */
void elf_image_read_data(const struct elf_image *image, struct buffer *bytes);
