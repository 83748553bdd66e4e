#include "clr/dac_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "clr/cpu.h"

#define DAC_FILE "libmscordaccore.so"
#define MOST_FILE_SIZE (256 * MIB)

__asm__(".pushsection .rodata\n"
	"dac_host_start: .incbin \"" DAC_HOST_FILE "\"\n"
	"dac_host_end:\n"
	".popsection\n");
extern const uint8_t dac_host_start[] __attribute__((visibility("hidden")));
extern const uint8_t dac_host_end[] __attribute__((visibility("hidden")));

static struct error *copy_to_memory(const void *data, size_t size, int *ret)
{
	*ret = memfd_create("dac_host", MFD_CLOEXEC);
	if (*ret < 0)
		return error_os(errno, "creating a file in memory");
	return file_write_all(*ret, data, size, "a file in memory");
}

/** Not mapped, since the target could shorten the file under us. */
static void read_whole(int fd, struct buffer *contents)
{
	struct stat status;
	size_t size = fstat(fd, &status) == 0 ? MIN((size_t)status.st_size, MOST_FILE_SIZE) : 0;
	contents->size = file_read_at(fd, buffer_reserve(contents, size), size, 0);
}

static int open_dac(const struct dac_search *search, const char *path)
{
	return search->dac_path ? file_root_open(FILE_ROOT_OWN, path) : target_files_open(&search->files, path);
}

static struct error *with_dac_hint(struct error *error, const struct dac_search *search)
{
	const char *version = *search->runtime->version ? search->runtime->version : "runtime";
	return error_hint(error,
			  "Give --dac the " DAC_FILE " from the very same build of .NET %s%s. "
			  "Microsoft's are in the NuGet package Microsoft.NETCore.App.Runtime." CPU_RUNTIME_ID ".%s",
			  version, search->files.also_own_root ? ", or --sysroot a copy of the target's files" : "",
			  search->files.also_own_root
				  ? ""
				  : " --mode events needs no DAC, but forces a GC and gives no field names.");
}

/** The DAC of another build loads without complaint, and then crashes or misreads. */
static struct error *check_build(const struct dac_files *files, const struct runtime *runtime,
				 const struct buffer *contents)
{
	char build[sizeof(runtime->build)];
	if (!runtime_find_build(contents->data, contents->size, build, sizeof(build)))
		return error_unsupported("%s is not a DAC: it has no version stamp", files->dac_name);
	if (*runtime->build && strcmp(build, runtime->build) != 0)
		return error_unsupported(
			"the DAC %s does not match the target's runtime: it is %s, and the runtime is %s",
			files->dac_name, build + strlen("@(#)"), runtime->build + strlen("@(#)"));
	return NULL;
}

/** A copy, so that what runs is what was checked, whoever may read the original. */
static struct error *find_dac(struct dac_files *files, const struct dac_search *search)
{
	AUTO(drop_memory) char *folder = path_folder(search->runtime->path);
	files->dac_name = search->dac_path ? xstrdup(search->dac_path) : xasprintf("%s/" DAC_FILE, folder);
	AUTO(drop_fd) int fd = open_dac(search, files->dac_name);
	if (fd < 0)
		return error_os(errno, "opening the runtime's DAC, %s", files->dac_name);
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	read_whole(fd, &contents);
	TRY(check_build(files, search->runtime, &contents));
	return copy_to_memory(contents.data, contents.size, &files->dac);
}

/** Looks first where the target found its libraries. Their own file names vary, as in libc-2.31.so. */
static int open_library(const struct dac_search *search, int root, const char *name)
{
	static const char *const neighbours[] = { "libc.so*", "libc-2*", "ld-*", "libstdc++*", "libgcc_s*" };
	static const char *const usual[] = {
		"/lib/" CPU_TRIPLET, "/usr/lib/" CPU_TRIPLET, "/lib64", "/usr/lib64", "/lib", "/usr/lib"
	};
	AUTO(drop_memory) char *own_pattern = xasprintf("%s*", name);
	int fd = -1;
	for (size_t i = 0; fd < 0 && i <= ARRAY_LENGTH(neighbours); i++) {
		const struct mapping *found = mappings_find_file(search->mappings, i ? neighbours[i - 1] : own_pattern);
		AUTO(drop_memory) char *folder = path_folder(found ? found->path : "");
		AUTO(drop_memory) char *path = xasprintf("%s/%s", folder, name);
		fd = found ? file_root_open(root, path) : -1;
	}
	for (size_t i = 0; fd < 0 && i < ARRAY_LENGTH(usual); i++) {
		AUTO(drop_memory) char *path = xasprintf("%s/%s", usual[i], name);
		fd = file_root_open(root, path);
	}
	return fd;
}

/** The host runs as nobody, and a file that only its owner can use has to be copied for it. */
static struct error *make_public(int *fd, mode_t needed)
{
	struct stat status;
	if (fstat(*fd, &status) == 0 && (status.st_mode & needed) == needed)
		return NULL;
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	read_whole(*fd, &contents);
	drop_fd(fd);
	return copy_to_memory(contents.data, contents.size, fd);
}

static struct error *find_libraries(struct dac_files *files, const struct dac_search *search)
{
	static const char *const names[] = { "libc.so.6", "libdl.so.2",    "libpthread.so.0", "librt.so.1",
					     "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6" };
	_Static_assert(ARRAY_LENGTH(names) <= DAC_MOST_LIBRARIES, "");
	if (mappings_find_file(search->mappings, "ld-musl-*"))
		return error_hint(error_unsupported("the target runs on musl (Alpine), which heapwhy cannot read yet"),
				  "Run it from an image that is based on glibc, such as Debian or Ubuntu.");
	// A loader works only with its own C library, so all come from one root.
	int root = search->files.root;
	files->loader = open_library(search, root, CPU_LOADER);
	if (files->loader < 0) {
		root = FILE_ROOT_OWN;
		files->loader = open_library(search, root, CPU_LOADER);
	}
	if (files->loader < 0)
		return error_hint(error_not_found("found no " CPU_LOADER " to run the runtime's DAC with"),
				  "Give --sysroot a copy of the target's files.");
	TRY(make_public(&files->loader, S_IROTH | S_IXOTH));
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		int fd = open_library(search, root, names[i]);
		if (fd < 0)
			continue;
		files->libraries[files->library_count++] = fd;
		TRY(make_public(&files->libraries[files->library_count - 1], S_IROTH));
	}
	return NULL;
}

struct error *dac_files_init(struct dac_files *files, const struct dac_search *search)
{
	*files = DAC_FILES_NONE;
	TRY(find_libraries(files, search));
	TRY(with_dac_hint(find_dac(files, search), search));
	return copy_to_memory(dac_host_start, (uintptr_t)dac_host_end - (uintptr_t)dac_host_start, &files->host);
}

void dac_files_deinit(struct dac_files *files)
{
	free(TAKE(files->dac_name));
	drop_fd(&files->dac);
	drop_fd(&files->host);
	drop_fd(&files->loader);
	while (files->library_count)
		drop_fd(&files->libraries[--files->library_count]);
}
