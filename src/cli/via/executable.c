#include "cli/via/executable.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <libgen.h>
#include <stdio.h>

#include "base/file.h"

#define SELF "/proc/self/exe"

struct cpu {
	const char *name;
	unsigned elf_machine;
};

static const struct cpu x86_64 = { "x86_64", EM_X86_64 }, aarch64 = { "aarch64", EM_AARCH64 },
			armv7 = { "armv7", EM_ARM };

static struct error *choose_cpu(const char *machine, const struct cpu **ret)
{
	char system[32] = "", kernel[32] = "", bits[4] = "";
	sscanf(machine, "%31s %31s %3s", system, kernel, bits);
	*ret = NULL;
	if (strcmp(kernel, "x86_64") == 0)
		*ret = &x86_64;
	else if (strcmp(kernel, "aarch64") == 0) // devices often have 32-bit programs on such a kernel
		*ret = strcmp(bits, "32") == 0 ? &armv7 : &aarch64;
	else if (strcmp(kernel, "armv7l") == 0 || strcmp(kernel, "armv8l") == 0)
		*ret = &armv7;
	if (*ret && strcmp(system, "Linux") == 0)
		return NULL;
	return error_hint(
		error_unsupported("heapwhy does not run on the other machine, which is %s %s", system, kernel),
		"Take a trace or a .gcdump there with Microsoft's tools, and open that here.");
}

static void drop_elf(Elf **elf)
{
	elf_end(*elf);
}

/** Where the last segment ends, or 0 if this is no whole executable for @cpu. */
static uint64_t loaded_size(int fd, const struct cpu *cpu)
{
	elf_version(EV_CURRENT);
	AUTO(drop_elf) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	GElf_Ehdr header;
	struct stat status;
	if (!elf || !gelf_getehdr(elf, &header) || header.e_machine != cpu->elf_machine || fstat(fd, &status) < 0)
		return 0;
	uint64_t size = (uint64_t)status.st_size, end = 0;
	for (int i = 0; i < header.e_phnum; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf, i, &segment) || segment.p_offset > size ||
		    segment.p_filesz > size - segment.p_offset)
			return 0;
		end = MAX(end, segment.p_offset + segment.p_filesz);
	}
	return end;
}

static struct error *load(struct via_executable *executable, const char *path, const struct cpu *cpu)
{
	AUTO(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return error_hint(error_os(errno, "opening %s", path), "--via has to read it, to send it.");
	size_t size = loaded_size(fd, cpu);
	if (!size || file_read_at(fd, buffer_reserve(&executable->bytes, size), size, 0) != size)
		return error_hint(error_corrupt("%s is not a whole executable for %s", path, cpu->name),
				  "Replace it by heapwhy " HEAPWHY_VERSION " for that processor.");
	executable->bytes.size = size;
	executable->path = realpath(path, NULL) ?: xstrdup(path);
	return NULL;
}

struct error *via_executable_init(struct via_executable *executable, const char *machine)
{
	*executable = (struct via_executable){ 0 };
	const struct cpu *cpu = NULL;
	TRY(choose_cpu(machine, &cpu));
	AUTO(drop_error) struct error *of_self = load(executable, SELF, cpu);
	if (!of_self || of_self->kind == ERROR_OS)
		return TAKE(of_self);

	AUTO(drop_memory) char *self = realpath(SELF, NULL) ?: xstrdup(".");
	char *folder = dirname(self);
	AUTO(drop_memory) char *beside = xasprintf("%s/heapwhy-%s", folder, cpu->name);
	const char *prefix = dirname(folder);
	AUTO(drop_memory) char *installed = xasprintf("%s/lib/heapwhy/heapwhy-%s", prefix[1] ? prefix : "", cpu->name);
	if (access(beside, F_OK) == 0)
		return load(executable, beside, cpu);
	if (access(installed, F_OK) == 0)
		return load(executable, installed, cpu);
	return error_hint(error_not_found("the other machine is %s, and there is no heapwhy for that here", cpu->name),
			  "Put one at %s or %s, or name one that is already there with --via-heapwhy.", beside,
			  installed);
}

void via_executable_deinit(struct via_executable *executable)
{
	free(executable->path);
	buffer_deinit(&executable->bytes);
}
