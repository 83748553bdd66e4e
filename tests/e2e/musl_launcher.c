// Does what `dotnet` does, for a runtime that scripts/fetch has assembled from the musl packs: it starts the hostfxr
// of VERSION below its own folder.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION ""
#endif

int main(int count, char **arguments)
{
	static char own[PATH_MAX], root[PATH_MAX], library[2 * PATH_MAX], assembly[2 * PATH_MAX];
	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		return 1;
	memcpy(root, own, (size_t)(strrchr(own, '/') - own));
	snprintf(library, sizeof(library), "%s/host/fxr/" VERSION "/libhostfxr.so", root);
	snprintf(assembly, sizeof(assembly), "%s.dll", own);
	void *hostfxr = dlopen(library, RTLD_LAZY);
	if (!hostfxr) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	int (*start)(int, char **, const char *, const char *, const char *) =
		dlsym(hostfxr, "hostfxr_main_startupinfo");
	return start(count, arguments, own, root, assembly);
}
