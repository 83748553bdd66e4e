#include "clr/dac_files.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/file_name.h"
#include "clr/cpu.h"

#define DAC_FILE "libmscordaccore.so"
#define GLIBC_NAME "libc.so.6"
#define MUSL_NAME "libc.musl-" // then the processor
#define MOST_FILE_SIZE (256 * MIB)

EMBED_FILE(embedded_host, DAC_HOST_FILE);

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
	contents->size = 0;
	size_t size = fstat(fd, &status) == 0 ? MIN((size_t)status.st_size, MOST_FILE_SIZE) : 0;
	contents->size = file_read_at(fd, buffer_reserve(contents, size), size, 0);
}

static bool holds(const struct buffer *contents, const void *bytes, size_t size)
{
	return contents->size && memmem(contents->data, contents->size, bytes, size);
}

/** Such as "linux-musl-x64", to free(). */
static char *runtime_id(const struct runtime *runtime)
{
	return xasprintf("linux%s%s", runtime->on_musl ? "-musl" : "", strchr(CPU_RUNTIME_ID, '-'));
}

static struct error *with_dac_hint(struct error *error, const struct dac_search *search)
{
	const struct runtime *runtime = search->runtime;
	AUTO(drop_memory) char *id = runtime_id(runtime);
	AUTO(buffer_deinit) struct buffer hint = { 0 };
	buffer_printf(&hint, "Give --dac the " DAC_FILE " from the very same build of .NET %s",
		      *runtime->version ? runtime->version : "runtime");
	if (*runtime->build)
		buffer_printf(&hint, " (%s)", runtime->build + strlen("@(#)"));
	if (search->files.also_own_root && runtime->form == RUNTIME_LIBRARY)
		buffer_append_text(&hint, ", or --sysroot a copy of the target's files");
	buffer_printf(&hint, ". Microsoft's are in the NuGet package Microsoft.NETCore.App.Runtime.%s.", id);
	if (runtime->form == RUNTIME_IN_PROGRAM)
		buffer_append_text(&hint, " A copy beside the program is found too.");
	else if (!search->files.also_own_root)
		buffer_append_text(&hint, " --mode events needs no DAC, but forces a GC and gives no field names.");
	return error_hint(error, "%s", buffer_text(&hint));
}

/** The DAC of another build loads without complaint, and then crashes or misreads. */
static struct error *check_build(const char *name, const struct runtime *runtime, const struct buffer *contents)
{
	char build[sizeof(runtime->build)];
	if (!runtime_find_build(contents->data, contents->size, build, sizeof(build)))
		return error_unsupported("%s is not a DAC: it has no version stamp", name);
	if (*runtime->build && strcmp(build, runtime->build) != 0)
		return error_unsupported(
			"the DAC %s does not match the target's runtime: it is %s, and the runtime is %s", name,
			build + strlen("@(#)"), runtime->build + strlen("@(#)"));
	// The builds for both C libraries have the same stamp, and a distribution's own may have it too.
	const char *other = runtime->on_musl ? GLIBC_NAME : MUSL_NAME;
	if (holds(contents, other, strlen(other)))
		return error_unsupported("the DAC %s does not match the target's runtime: it is for %s", name,
					 runtime->on_musl ? "glibc, not musl" : "musl, not glibc");
	if (runtime->knows_dac_id && !holds(contents, runtime->dac_id, sizeof(runtime->dac_id)))
		return error_unsupported("the DAC %s does not match the target's runtime: it has another build id",
					 name);
	return NULL;
}

static struct error *read_dac(int opened, const char *name, const struct runtime *runtime, struct buffer *contents)
{
	AUTO(drop_fd) int fd = opened;
	if (fd < 0)
		return error_os(errno, "opening the runtime's DAC, %s", name);
	read_whole(fd, contents);
	return check_build(name, runtime, contents);
}

/** Where an installed runtime, or the NuGet package that the app was published with, would have it. */
static void list_installed(const struct runtime *runtime, struct string_pool *paths)
{
	const char *home = getenv("HOME") ?: "/root", *setting = getenv("NUGET_PACKAGES");
	AUTO(drop_memory) char *id = runtime_id(runtime);
	AUTO(drop_memory) char *in_home = xasprintf("%s/.dotnet", home);
	AUTO(drop_memory) char *packages = xasprintf("%s/.nuget/packages", home);
	const char *const roots[] = { getenv("DOTNET_ROOT"), "/usr/share/dotnet", "/usr/lib/dotnet",
				      "/usr/lib64/dotnet",   "/opt/dotnet",       in_home };
	for (size_t i = 0; i < ARRAY_LENGTH(roots); i++)
		if (roots[i])
			string_pool_format(paths, "%s/shared/Microsoft.NETCore.App/%s/" DAC_FILE, roots[i],
					   runtime->version);
	string_pool_format(paths, "%s/microsoft.netcore.app.runtime.%s/%s/runtimes/%s/native/" DAC_FILE,
			   setting && *setting ? setting : packages, id, runtime->version, id);
}

/** A single-file app comes without one. It is looked for among the target's files, then among our own. */
static struct error *find_dac_of_program(struct dac_files *files, const struct dac_search *search,
					 struct buffer *contents)
{
	const struct runtime *runtime = search->runtime;
	AUTO(string_pool_deinit) struct string_pool paths = { 0 };
	string_pool_add(&paths, files->dac_name);
	if (*runtime->version)
		list_installed(runtime, &paths);
	for (size_t i = 0; i < paths.strings.count; i++) {
		const char *path = paths.strings.items[i];
		if (error_discard(read_dac(target_files_open(&search->files, path), path, runtime, contents)) &&
		    (!i || error_discard(read_dac(file_root_open(FILE_ROOT_OWN, path), path, runtime, contents))))
			continue;
		free(files->dac_name);
		files->dac_name = xstrdup(path);
		return NULL;
	}
	return error_opaque_heap(
		"a single-file app comes without a DAC, and none of its build of .NET %s is installed here",
		runtime->version);
}

static struct error *find_dac(struct dac_files *files, const struct dac_search *search, struct buffer *contents)
{
	const struct runtime *runtime = search->runtime;
	AUTO(drop_memory) char *folder = path_folder(runtime->path);
	char *name = search->dac_path ? xstrdup(search->dac_path) : xasprintf("%s/" DAC_FILE, folder);
	files->dac_name = name;
	if (search->dac_path)
		return read_dac(file_root_open(FILE_ROOT_OWN, name), name, runtime, contents);
	if (runtime->form == RUNTIME_IN_PROGRAM)
		return find_dac_of_program(files, search, contents);
	return read_dac(target_files_open(&search->files, name), name, runtime, contents);
}

/** Looks first where the target found its libraries. Their own file names vary, as in libc-2.31.so. */
static int open_library(const struct mappings *mappings, int root, const char *name)
{
	static const char *const neighbours[] = { "libc.so*", "libc-2*", "ld-*", "libstdc++*", "libgcc_s*" };
	static const char *const usual[] = {
		"/lib/" CPU_TRIPLET, "/usr/lib/" CPU_TRIPLET, "/lib64", "/usr/lib64", "/lib", "/usr/lib"
	};
	AUTO(drop_memory) char *own_pattern = xasprintf("%s*", name);
	int fd = -1;
	for (size_t i = 0; fd < 0 && i <= ARRAY_LENGTH(neighbours); i++) {
		const struct mapping *found = mappings_find_file(mappings, i ? neighbours[i - 1] : own_pattern);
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

static struct error *replace_by_copy(int *fd, void (*change)(struct buffer *contents))
{
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	read_whole(*fd, &contents);
	drop_fd(fd);
	if (change)
		change(&contents);
	return copy_to_memory(contents.data, contents.size, fd);
}

/** The host runs as nobody, and a file that only its owner can use has to be copied for it. */
static struct error *make_public(int *fd, mode_t needed)
{
	struct stat status;
	return fstat(*fd, &status) == 0 && (status.st_mode & needed) == needed ? NULL : replace_by_copy(fd, NULL);
}

/** The first mention of a library or a symbol is that in the table of the dynamic section. */
static void replace_name(struct buffer *contents, const char *start_of_name, const char *replacement)
{
	char *found =
		contents->size ? memmem(contents->data, contents->size, start_of_name, strlen(start_of_name)) : NULL;
	if (found && strlen(replacement) < strlen(start_of_name))
		memcpy(found, replacement, strlen(replacement) + 1);
}

/**
 * musl's loader does not take a preloaded library for one that is needed by name, and would search our own folders.
 * So each need becomes one of musl itself, and the preloaded libraries supply the symbols.
 */
static void need_only_musl(struct buffer *contents)
{
	replace_name(contents, "libstdc++.so.6", "libc.so");
	replace_name(contents, "libgcc_s.so.1", "libc.so");
}

/** What a DAC for musl asks of its C library, glibc has too. */
static void need_glibc(struct buffer *dac)
{
	replace_name(dac, MUSL_NAME, GLIBC_NAME);
	// Without versions it gets glibc's oldest condition variables, which refuse a clock. It never waits on one.
	replace_name(dac, "pthread_condattr_setclock", "pthread_condattr_init");
}

static struct error *take_libraries(struct dac_files *files, const struct mappings *mappings, int root, bool of_musl)
{
	static const char *const names[] = { "libgcc_s.so.1",   "libstdc++.so.6", "libc.so.6", "libdl.so.2",
					     "libpthread.so.0", "librt.so.1",     "libm.so.6" };
	_Static_assert(ARRAY_LENGTH(names) <= DAC_MOST_LIBRARIES, "");
	TRY(make_public(&files->loader, S_IROTH | S_IXOTH));
	for (size_t i = 0; i < (of_musl ? 2 : ARRAY_LENGTH(names)); i++) {
		int *fd = &files->libraries[files->library_count];
		if ((*fd = open_library(mappings, root, names[i])) < 0)
			continue;
		files->library_count++;
		TRY(of_musl ? replace_by_copy(fd, need_only_musl) : make_public(fd, S_IROTH));
	}
	return NULL;
}

/** A loader works only with its own C library, so all come from one root. @dac is changed to suit them. */
static struct error *find_libraries(struct dac_files *files, const struct dac_search *search, struct buffer *dac)
{
	const struct mappings none = { 0 };
	const struct mapping *musl =
		mappings_find_file(search->mappings, "ld-musl-*") ?: mappings_find_file(search->mappings, "libc.so");
	bool on_musl = search->runtime->on_musl;
	int root = search->files.root;
	files->loader =
		on_musl && musl ? file_root_open(root, musl->path) : open_library(search->mappings, root, CPU_LOADER);
	// A machine with glibc may have musl too, but no C++ library for it.
	if (on_musl && root == FILE_ROOT_OWN && access("/lib/" CPU_TRIPLET "/" GLIBC_NAME, F_OK) == 0)
		drop_fd(&files->loader);
	if (files->loader >= 0) {
		if (on_musl)
			need_only_musl(dac);
		return take_libraries(files, search->mappings, root, on_musl);
	}
	if (on_musl)
		need_glibc(dac);
	files->loader = open_library(&none, FILE_ROOT_OWN, CPU_LOADER);
	if (files->loader >= 0)
		return take_libraries(files, &none, FILE_ROOT_OWN, false);
	return error_hint(error_not_found("found no %s to run the runtime's DAC with", on_musl ? "musl" : CPU_LOADER),
			  "Give --sysroot a copy of the target's files.");
}

static struct error *find_all(struct dac_files *files, const struct dac_search *search, struct buffer *dac)
{
	*files = DAC_FILES_NONE;
	if (search->runtime->form == RUNTIME_NATIVE_AOT)
		return error_hint(error_opaque_heap("a Native AOT program comes without a DAC"),
				  "For fields, threads, residency and cores, publish the app without PublishAot.");
	TRY(with_dac_hint(find_dac(files, search, dac), search));
	return find_libraries(files, search, dac);
}

struct error *dac_files_check(const struct dac_search *search)
{
	AUTO(dac_files_deinit) struct dac_files files = DAC_FILES_NONE;
	AUTO(buffer_deinit) struct buffer dac = { 0 };
	return find_all(&files, search, &dac);
}

struct error *dac_files_init(struct dac_files *files, const struct dac_search *search)
{
	AUTO(buffer_deinit) struct buffer dac = { 0 };
	TRY(find_all(files, search, &dac));
	// A copy, so that what runs is what was checked, whoever may read the original.
	TRY(copy_to_memory(dac.data, dac.size, &files->dac));
	return copy_to_memory(embedded_host().data, embedded_host().size, &files->host);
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
