#include "symbols/elf_file.h"

#include <lzma.h>

#include "base/buffer.h"

#define MOST_UNPACKED (64 * MIB)

void elf_complain(struct elf_client *client, const char *format, ...)
{
	AUTO(drop_memory) char *sentence = FORMATTED(format);
	client->put_problem(client, sentence);
}

Elf *elf_file_map(int fd)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf)
		elf_cntl(elf, ELF_C_FDDONE);
	close(fd);
	return elf;
}

bool elf_file_is_whole(Elf *elf)
{
	GElf_Ehdr header;
	size_t size = 0;
	return gelf_getehdr(elf, &header) && elf_rawfile(elf, &size) && header.e_shoff <= size &&
	       (uint64_t)header.e_shnum * header.e_shentsize <= size - header.e_shoff;
}

// dwelf_elf_gnu_build_id() would link in libdwfl, and with it dlopen() and bzip2.
struct build_id elf_file_build_id(Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *notes = gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE
					  ? elf_getdata(section, NULL)
					  : NULL;
		GElf_Nhdr note;
		size_t name, contents;
		for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &contents));) {
			const uint8_t *bytes = notes->d_buf;
			if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
			    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
				return (struct build_id){ bytes + contents, note.n_descsz };
		}
	}
	return (struct build_id){ 0 };
}

const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names = 0;
	const char *name = elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
	return name ? name : "";
}

Elf_Scn *elf_file_section(Elf *elf, const char *name)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    strcmp(elf_file_section_name(elf, &header), name) == 0)
			return section;
	return NULL;
}

bool elf_file_has_dwarf(Elf *elf)
{
	return elf_file_section(elf, ".debug_info") || elf_file_section(elf, ".zdebug_info");
}

bool elf_file_address_of(Elf *elf, uint64_t offset, uint64_t *ret)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset >= segment.p_offset &&
		    offset - segment.p_offset < segment.p_filesz) {
			*ret = segment.p_vaddr + (offset - segment.p_offset);
			return true;
		}
	}
	return false;
}

Elf *elf_file_unpack_symbols(Elf *elf)
{
	const Elf_Data *packed = elf_rawdata(elf_file_section(elf, ".gnu_debugdata"), NULL);
	lzma_stream stream = LZMA_STREAM_INIT;
	if (!packed || lzma_stream_decoder(&stream, UINT64_MAX, 0) != LZMA_OK)
		return NULL;
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	AUTO(buffer_deinit) struct buffer image = { 0 };
	lzma_ret result = LZMA_OK;
	while (result == LZMA_OK && image.size < MOST_UNPACKED) {
		stream.avail_out = 64 * KIB;
		stream.next_out = buffer_reserve(&image, stream.avail_out);
		result = lzma_code(&stream, LZMA_FINISH);
		image.size = stream.total_out;
	}
	lzma_end(&stream);
	return result == LZMA_STREAM_END ? elf_memory((char *)TAKE(image.data), image.size) : NULL;
}
