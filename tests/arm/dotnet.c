// Stands in for the `dotnet` launcher, which no runtime pack has. Like it, this hands over to hostfxr.
#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
	char self[PATH_MAX], folder[PATH_MAX], pattern[PATH_MAX + 32], assembly[PATH_MAX + 8];
	if (!realpath("/proc/self/exe", self))
		return EXIT_FAILURE;
	const char *root = dirname(memcpy(folder, self, sizeof(folder)));
	snprintf(pattern, sizeof(pattern), "%s/host/fxr/*/libhostfxr.so", root);
	snprintf(assembly, sizeof(assembly), "%s.dll", self);
	glob_t found;
	void *library = glob(pattern, 0, NULL, &found) == 0 ? dlopen(found.gl_pathv[0], RTLD_LAZY) : NULL;
	if (!library) {
		fprintf(stderr, "dotnet: cannot load %s\n", pattern);
		return EXIT_FAILURE;
	}
	int (*start)(int, char **, const char *, const char *, const char *) =
		dlsym(library, "hostfxr_main_startupinfo");
	return start(argc, argv, self, root, assembly);
}
