#include "process/core_file.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <sys/procfs.h>
#include <sys/stat.h>

#include "base/reader.h"

#define RETAKE_HINT "Copy it again, or write a new one with `createdump --full PID` where there is room for it."
// Enough for the headers of an assembly or a library, which hold a hash of its contents.
#define COMPARED_BYTES 512

bool core_file_recognise(int fd)
{
	char magic[SELFMAG];
	return file_read_at(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool core_file_is_program(int fd)
{
	uint16_t type = ET_CORE;
	file_read_at(fd, &type, sizeof(type), offsetof(Elf64_Ehdr, e_type));
	return core_file_recognise(fd) && type != ET_CORE;
}

uint64_t core_file_stated_size(int fd)
{
	Elf64_Ehdr header = { 0 };
	file_read_at(fd, &header, sizeof(header), 0);
	if (!core_file_recognise(fd) || header.e_type != ET_CORE)
		return 0;
	// The count of so many is at the end of the file.
	if (header.e_phnum == PN_XNUM)
		return UINT64_MAX;
	uint64_t size = 0;
	for (uint64_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr part = { 0 };
		file_read_at(fd, &part, sizeof(part), header.e_phoff + i * sizeof(part));
		size = MAX(size, part.p_offset + part.p_filesz);
	}
	return size;
}

/** Another build of an assembly would give wrong names without any error, so it is compared where it can be. */
static bool judge_file(struct core_file *core, const char *path, int fd)
{
	uint8_t on_disk[COMPARED_BYTES];
	size_t size = file_read_at(fd, on_disk, sizeof(on_disk), 0);
	bool compared = false;
	VEC_FOR_EACH (mapping, &core->mappings.list) {
		const uint8_t *in_core = image_bytes(&core->image, mapping->start, size);
		if (mapping->path != path || mapping->offset || !in_core)
			continue;
		if (memcmp(in_core, on_disk, size) == 0)
			return true;
		compared = true;
	}
	struct stat status;
	if (!compared && fstat(fd, &status) == 0 && file_modified_at(&status) > core->written_at)
		text_vec_push(&core->unchecked, path);
	return !compared;
}

static int file_of(struct core_file *core, const char *path)
{
	if (core->open_path == path)
		return core->open_file;
	drop_fd(&core->open_file);
	core->open_path = path;
	core->open_file = target_files_open(&core->files, path);
	uint32_t *usable = map_entry(&core->judged, (uintptr_t)path);
	if (*usable == MAP_ABSENT) {
		*usable = core->open_file >= 0 && judge_file(core, path, core->open_file);
		if (!*usable)
			text_vec_push(&core->missing, path);
	}
	if (!*usable)
		drop_fd(&core->open_file);
	return core->open_file;
}

static size_t read_mapped_files(struct memory *memory, uint64_t address, void *data, size_t size)
{
	struct core_file *core = CONTAINER_OF(memory, struct core_file, mapped_files);
	const struct mapping *mapping = mappings_at(&core->mappings, address);
	if (!mapping || starts_with(mapping->path, "/memfd:"))
		return 0;
	size = MIN(size, mapping->end - address);
	size_t got =
		file_read_at(file_of(core, mapping->path), data, size, mapping->offset + (address - mapping->start));
	// The page in which a file ends is mapped whole.
	size_t padded = got ? MIN(size, align_up(address + got, MEMORY_PAGE) - address) : 0;
	memset((uint8_t *)data + got, 0, padded - MIN(got, padded));
	return padded;
}

/** NT_FILE: a count, the unit of the offsets, that many ranges, then that many paths. */
static void parse_files(struct core_file *core, struct reader *note)
{
	size_t count = reader_checked_count(note, reader_u64(note), 3 * sizeof(uint64_t));
	uint64_t unit = reader_u64(note);
	struct reader ranges = *note;
	reader_bytes(note, count * 3 * sizeof(uint64_t));
	for (size_t i = 0; i < count && !note->failed; i++) {
		struct mapping mapping = { .start = reader_u64(&ranges) };
		mapping.end = reader_u64(&ranges);
		mapping.offset = reader_u64(&ranges) * unit;
		mappings_add(&core->mappings, mapping, reader_c_string(note));
	}
}

static void parse_note(struct core_file *core, uint32_t type, struct reader *note)
{
	if (type == NT_FILE) {
		parse_files(core, note);
	} else if (type == NT_PRSTATUS) {
		struct elf_prstatus status;
		reader_copy(note, &status, sizeof(status));
		struct thread thread = { .id = (uint32_t)status.pr_pid, .outer_id = (uint32_t)status.pr_pid };
		memcpy(&thread.registers, &status.pr_reg, sizeof(thread.registers));
		thread_vec_push(&core->image.threads, thread);
	} else if (type == NT_AUXV) {
		while (reader_left(note) >= sizeof(Elf64_auxv_t)) {
			uint64_t key = reader_u64(note), value = reader_u64(note);
			core->program_headers = key == AT_PHDR ? value : core->program_headers;
		}
	} else if (type == NT_PRPSINFO) {
		struct elf_prpsinfo info;
		reader_copy(note, &info, sizeof(info));
		core->pid = (uint32_t)info.pr_pid;
		memcpy(core->command, info.pr_fname, sizeof(info.pr_fname));
	}
}

static struct error *parse_notes(struct core_file *core, Elf *elf, const GElf_Phdr *header)
{
	Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_NHDR);
	if (!notes)
		return error_corrupt("its notes are damaged");
	GElf_Nhdr note;
	size_t name_at;
	size_t body_at;
	for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name_at, &body_at));) {
		const uint8_t *bytes = notes->d_buf;
		if (note.n_namesz < 4 || memcmp(bytes + name_at, "CORE", 4) != 0)
			continue;
		struct reader body = reader_over(bytes + body_at, note.n_descsz);
		parse_note(core, note.n_type, &body);
		if (body.failed)
			return error_corrupt("the note at byte %" PRIu64 " is damaged", header->p_offset + body_at);
	}
	return NULL;
}

static struct error *cut_off(const struct core_file *core, uint64_t whole_size)
{
	return error_corrupt("it is cut off: %zu bytes are there of at least %" PRIu64, core->file.size, whole_size);
}

static struct error *read_headers(const struct core_file *core, Elf *elf, GElf_Phdr **headers, size_t *count)
{
	GElf_Ehdr header;
	if (!elf || !gelf_getehdr(elf, &header))
		return core->file.size < sizeof(header) ? cut_off(core, sizeof(header))
							: error_corrupt("its ELF header is damaged");
	if (header.e_type != ET_CORE)
		return error_hint(error_unsupported("it is a program or library, not a core"),
				  "Start the program and give heapwhy its pid, or give it a core or a recording.");
	if (gelf_getclass(elf) != ELFCLASS64)
		return error_hint(error_unsupported("it is the core of a 32-bit process, which heapwhy does not read"),
				  "Run `heapwhy snapshot PID` while the process lives.");
	if (header.e_machine != thread_elf_machine())
		return error_hint(error_unsupported("it is the core of another kind of processor"),
				  "Open it on a machine of that kind.");
	uint64_t table_end = header.e_phoff + (uint64_t)header.e_phnum * sizeof(GElf_Phdr);
	if (table_end > core->file.size)
		return cut_off(core, table_end);
	if (elf_getphdrnum(elf, count) < 0 || *count > core->file.size / sizeof(GElf_Phdr))
		return error_corrupt("its table of contents is damaged");

	*headers = xcalloc(*count, sizeof(**headers));
	uint64_t end = 0, notes = 0;
	for (size_t i = 0; i < *count; i++) {
		GElf_Phdr *part = &(*headers)[i];
		if (!gelf_getphdr(elf, (int)i, part) || part->p_offset + part->p_filesz < part->p_offset ||
		    part->p_vaddr + part->p_filesz < part->p_vaddr)
			return error_corrupt("its table of contents is damaged");
		if (part->p_filesz)
			end = MAX(end, part->p_offset + part->p_filesz);
		notes += part->p_type == PT_NOTE ? part->p_filesz : 0;
	}
	if (end > core->file.size)
		return cut_off(core, end);
	// Entries that share their notes could claim far more threads than the file has bytes.
	return notes > core->file.size ? error_corrupt("its table of contents lists the same notes again") : NULL;
}

static void add_memory(struct core_file *core, struct extent_vec *loads)
{
	extent_vec_sort(loads, compare_leading_u64);
	uint64_t end = 0;
	VEC_FOR_EACH (load, loads) {
		uint64_t overlap = load->address < end ? MIN(end - load->address, load->size) : 0;
		image_add(&core->image,
			  (struct extent){ load->address + overlap, load->size - overlap, load->data + overlap });
		end = MAX(end, load->address + load->size);
	}
}

static void drop_elf(Elf **elf)
{
	elf_end(*elf);
}

static struct error *parse_core(struct core_file *core, int fd)
{
	elf_version(EV_CURRENT);
	AUTO(drop_elf) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	AUTO(drop_memory) GElf_Phdr *headers = NULL;
	size_t count = 0;
	TRY(read_headers(core, elf, &headers, &count));
	AUTO(extent_vec_deinit) struct extent_vec loads = { 0 };
	for (const GElf_Phdr *part = headers; part && part < headers + count; part++) {
		if (part->p_type == PT_NOTE)
			TRY(parse_notes(core, elf, part));
		if (part->p_type == PT_LOAD && part->p_filesz)
			extent_vec_push(&loads, (struct extent){ part->p_vaddr, part->p_filesz,
								 core->file.data + part->p_offset });
	}
	add_memory(core, &loads);
	mapping_vec_sort(&core->mappings.list, compare_leading_u64);
	const struct mapping *program = mappings_at(&core->mappings, core->program_headers);
	core->files.program = core->mappings.program = program ? program->path : NULL;
	return NULL;
}

struct error *core_file_open(int fd, const char *name, int64_t written_at, const char *sysroot, struct core_file **ret)
{
	AUTO(drop_core_file) struct core_file *core = xcalloc(1, sizeof(*core));
	core->mapped_files.read = read_mapped_files;
	core->image = image_make(&core->mapped_files);
	core->open_file = -1;
	core->files.also_own_root = true;
	core->written_at = written_at;
	core->files.root = sysroot ? open(sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC) : FILE_ROOT_OWN;
	if (sysroot && core->files.root < 0)
		return error_hint(error_os(errno, "opening %s", sysroot),
				  "Give --sysroot the folder that holds the files of the core's machine or image.");
	TRY(mapped_file_init(&core->file, fd, name));
	TRY(error_hint(error_wrap(parse_core(core, fd), "reading %s", name), RETAKE_HINT));
	*ret = TAKE(core);
	return NULL;
}

void core_file_destroy(struct core_file *core)
{
	if (!core)
		return;
	image_deinit(&core->image);
	mappings_deinit(&core->mappings);
	text_vec_deinit(&core->missing);
	text_vec_deinit(&core->unchecked);
	map_deinit(&core->judged);
	mapped_file_deinit(&core->file);
	drop_fd(&core->files.root);
	drop_fd(&core->open_file);
	free(core);
}
