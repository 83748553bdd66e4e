#include "symbols/native_names.h"

#include <fnmatch.h>

#include "symbols/folder.h"

// From libiberty, whose header also declares an xstrdup() and others that are not ours. With no options, they leave out
// parameters and return types.
char *cplus_demangle_v3(const char *mangled, int options);
char *rust_demangle(const char *mangled, int options);

#define MATCHES(text, patterns, flags) matches(text, patterns, ARRAY_LENGTH(patterns), flags)

static bool matches(const char *text, const char *const *patterns, size_t count, int flags)
{
	for (size_t i = 0; text && i < count; i++)
		if (fnmatch(patterns[i], text, flags) == 0)
			return true;
	return false;
}

static void remove_abi_tags(char *name)
{
	for (const char *end; (name = strstr(name, "[abi:")) && (end = strchr(name, ']'));)
		memmove(name, end + 1, strlen(end + 1) + 1);
}

char *native_demangle(const char *symbol)
{
	char *plain = xstrndup(symbol, strcspn(symbol, "@"));
	// Rust's older names are valid C++ names too, so it has the first try.
	char *name = rust_demangle(plain, 0);
	if (!name)
		name = cplus_demangle_v3(plain, 0);
	if (name) {
		free(plain);
		remove_abi_tags(name);
		return name;
	}
	// Other dots stay: they are part of Go's names.
	static const char *const clones[] = { ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm." };
	for (size_t i = 0; i < ARRAY_LENGTH(clones); i++) {
		char *suffix = strstr(plain, clones[i]);
		if (suffix && suffix != plain && strchr(".0123456789", suffix[strlen(clones[i])]))
			*suffix = '\0';
	}
	return plain;
}

bool native_is_runtime_file(const char *path)
{
	// clang-format off
	static const char *const names[] = {
		"dotnet", "libcoreclr*.so", "libclr*.so", "libSystem.*.so", "libhostfxr.so", "libhostpolicy.so", "libnethost.so",
		"libmscor*.so", "ld-*.so*", "libc.so*", "libc-2.*.so", "libm.so*", "libdl.so*", "librt.so*",
		"libpthread*.so*", "libstdc++.so*", "libc++*.so*", "libgcc_s.so*", "libjemalloc.so*", "libtcmalloc*.so*",
		"libmimalloc*.so*", "\\[*]",
	};
	// clang-format on
	return MATCHES(symbol_file_name(path), names, 0);
}

bool native_is_framework_file(const char *path)
{
	static const char *const places[] = { "/lib/*",     "/lib64/*",     "/lib/*-linux-*/*",
					      "/usr/lib/*", "/usr/lib64/*", "/usr/lib/*-linux-*/*" };
	return native_is_runtime_file(path) || MATCHES(path, places, FNM_PATHNAME);
}

bool native_is_standard_function(const char *function, const char *source)
{
	static const char *const functions[] = { "std::*", "__gnu_cxx::*", "operator new*", "_start" };
	static const char *const sources[] = { "/usr/include/*", "*/include/c++/*", "/rustc/*" };
	return MATCHES(function, functions, 0) || MATCHES(source, sources, 0);
}
