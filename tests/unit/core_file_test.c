#include "process/core_file.h"

#include <elf.h>
#include <stdio.h>
#include <sys/procfs.h>

#include "recording_sample.h"

#define IN_CORE 0x10000
#define IN_FILE 0x11000

static void append_note(struct buffer *notes, uint32_t type, const void *body, size_t size)
{
	const Elf64_Nhdr header = { 5, (uint32_t)size, type };
	buffer_append(notes, &header, sizeof(header));
	buffer_append(notes, "CORE\0\0\0", 8);
	buffer_append(notes, body, size);
	buffer_append(notes, "\0\0\0", align_up(size, 4) - size);
}

/** Two pages are mapped from the file @mapped. The core holds the first, which is all 'c'. */
static void write_core(struct buffer *core, int mapped)
{
	AUTO(buffer_deinit) struct buffer notes = { 0 };
	AUTO(buffer_deinit) struct buffer files = { 0 };
	const uint64_t numbers[] = { 1, MEMORY_PAGE, IN_CORE, IN_FILE + MEMORY_PAGE, 0 };
	buffer_append(&files, numbers, sizeof(numbers));
	buffer_printf(&files, "/proc/self/fd/%d", mapped);
	buffer_append_u8(&files, 0);
	append_note(&notes, NT_FILE, files.data, files.size);
	append_note(&notes, NT_PRSTATUS, &(struct elf_prstatus){ .pr_pid = 43 }, sizeof(struct elf_prstatus));
	append_note(&notes, NT_PRPSINFO, &(struct elf_prpsinfo){ .pr_pid = 42, .pr_fname = "shop" },
		    sizeof(struct elf_prpsinfo));

	const uint64_t notes_at = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr);
	const Elf64_Ehdr header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
				    .e_type = ET_CORE,
				    .e_machine = (uint16_t)thread_elf_machine(),
				    .e_version = EV_CURRENT,
				    .e_phoff = sizeof(header),
				    .e_phentsize = sizeof(Elf64_Phdr),
				    .e_phnum = 2 };
	const Elf64_Phdr parts[] = {
		{ .p_type = PT_NOTE, .p_offset = notes_at, .p_filesz = notes.size },
		{ .p_type = PT_LOAD, .p_offset = notes_at + notes.size, .p_vaddr = IN_CORE, .p_filesz = MEMORY_PAGE },
	};
	buffer_append(core, &header, sizeof(header));
	buffer_append(core, parts, sizeof(parts));
	buffer_append(core, notes.data, notes.size);
	memset(buffer_reserve(core, MEMORY_PAGE), 'c', MEMORY_PAGE);
	core->size += MEMORY_PAGE;
}

static int create_mapped_file(char first_page)
{
	char bytes[MEMORY_PAGE + 3];
	memset(bytes, 'f', sizeof(bytes));
	memset(bytes, first_page, MEMORY_PAGE);
	return memory_file_create(bytes, sizeof(bytes));
}

static struct error *open_core(const struct buffer *bytes, size_t size, struct core_file **ret)
{
	AUTO(drop_fd) int fd = memory_file_create(bytes->data, size);
	return core_file_open(fd, "app.core", 0, NULL, ret);
}

static void what_the_core_lacks_comes_from_its_files(void **state)
{
	(void)state;
	AUTO(drop_fd) int mapped = create_mapped_file('c');
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	AUTO(drop_core_file) struct core_file *core = NULL;
	write_core(&bytes, mapped);
	assert_ok(open_core(&bytes, bytes.size, &core));
	assert_true(core->pid == 42 && thread_find(&core->image.threads, 43));
	assert_string_equal(core->command, "shop");
	char text[8];
	assert_true(memory_read(&core->image.memory, IN_FILE - 2, text, sizeof(text)));
	assert_memory_equal(text, "ccfff\0\0", sizeof(text));
	assert_false(memory_read(&core->image.memory, IN_FILE + MEMORY_PAGE - 1, text, 2));
	assert_int_equal(core->missing.count + core->unchecked.count, 0);
}

static void another_build_of_a_file_is_not_used(void **state)
{
	(void)state;
	AUTO(drop_fd) int mapped = create_mapped_file('x');
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	AUTO(drop_core_file) struct core_file *core = NULL;
	write_core(&bytes, mapped);
	assert_ok(open_core(&bytes, bytes.size, &core));
	char byte;
	assert_false(memory_read(&core->image.memory, IN_FILE, &byte, 1));
	assert_int_equal(core->missing.count, 1);
}

static void a_core_cut_anywhere_says_so(void **state)
{
	(void)state;
	AUTO(buffer_deinit) struct buffer bytes = { 0 };
	write_core(&bytes, -1);
	for (size_t size = SELFMAG; size < bytes.size; size++) {
		struct core_file *core = NULL;
		assert_error_says(open_core(&bytes, size, &core), ERROR_CORRUPT, "cut off");
	}
}

static void damaged_headers_fail_or_stay_in_bounds(void **state)
{
	(void)state;
	AUTO(drop_fd) int mapped = create_mapped_file('c');
	unsigned opened = 0;
	for (uint64_t round = 0; round < 3000; round++) {
		uint64_t seed = round;
		AUTO(buffer_deinit) struct buffer bytes = { 0 };
		write_core(&bytes, mapped);
		// The mapped file's name stays as it is.
		for (int i = 0; i < 3; i++)
			bytes.data[random_below(&seed, 236)] = (uint8_t)random_below(&seed, 256);
		AUTO(drop_core_file) struct core_file *core = NULL;
		AUTO(drop_error) struct error *error = open_core(&bytes, bytes.size, &core);
		assert_true(error ? error->hint != NULL : core != NULL);
		if (!core)
			continue;
		opened++;
		uint8_t pages[3 * MEMORY_PAGE];
		assert_in_range(core->image.memory.read(&core->image.memory, IN_CORE, pages, sizeof(pages)), 0,
				sizeof(pages));
	}
	assert_in_range(opened, 100, 2900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_the_core_lacks_comes_from_its_files),
		cmocka_unit_test(another_build_of_a_file_is_not_used),
		cmocka_unit_test(a_core_cut_anywhere_says_so),
		cmocka_unit_test(damaged_headers_fail_or_stay_in_bounds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
