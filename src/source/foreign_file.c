#include "source/foreign_file.h"

#include "base/file.h"
#include "formats/chunk.h"

#define START_SIZE 1024
#define ANYWHERE SIZE_MAX
#define BYTES(text) text, sizeof(text) - 1
#define USE_THE_TRACE "Give heapwhy the .nettrace that it was made from."
#define UNPACKS_ONLY ", and heapwhy unpacks only gzip, zstd and xz"
#define TAR_MARK "ustar"
#define TAR_MARK_AT 257
#define PACKED_TWICE "packed twice", "Unpack it once first."

static const struct {
	size_t offset;
	const char *mark;
	size_t mark_size;
	const char *description, *hint;
} formats[] = {
	{ 0, BYTES("MDMP"), "a Windows minidump, and heapwhy reads the cores of Linux",
	  "Open it with dotnet-dump, PerfView or Visual Studio." },
	{ 0, BYTES("MZ\x90\0"), "a .NET assembly or a Windows program", "Start the program and give heapwhy its pid." },
	{ 0, BYTES("BSJB"), "a Portable PDB", "Give its folder to --symbols." },
	{ 0, BYTES("Timestamp,Provider,Counter Name"), "a table of counters", "Open it with a spreadsheet." },
	{ ANYWHERE, BYTES("\"TargetProcess\""), "a list of counters in JSON",
	  "Open it with a tool for JSON, such as jq." },
	{ 0, BYTES("PK\3\4"), "a zip archive", "Unpack it first." },
	{ 0, BYTES("7z\xbc\xaf"), "a 7z archive", "Unpack it first." },
	{ 0, BYTES("\x04\x22\x4d\x18"), "packed with lz4" UNPACKS_ONLY, "Unpack it first, with `lz4 -d`." },
	{ 0, BYTES("BZh"), "packed with bzip2" UNPACKS_ONLY, "Unpack it first, with `bzip2 -d`." },
	{ 0, BYTES("\x1f\x8b\x08"), PACKED_TWICE },
	{ 0, BYTES("\x28\xb5\x2f\xfd"), PACKED_TWICE },
	{ 0, BYTES("\3757zXZ"), PACKED_TWICE },
	{ TAR_MARK_AT, BYTES(TAR_MARK), "a tar archive", "Unpack it first." },
	{ 0, BYTES("PERFILE2"), "a recording of Linux perf", "Open it with `perf report`." },
	{ ANYWHERE, BYTES("Microsoft.DotNet.Runtime.EventPipeFile"), "a .netperf trace, the format of .NET Core 2",
	  "Open it with PerfView, or collect a .nettrace from a newer runtime." },
	// The first event of a log: a system header of 32 or 64 bits, after the header of its buffer.
	{ 74, BYTES("\x01\xc0"), "an ETW trace (.etl) from Windows", "Open it with PerfView." },
	{ 74, BYTES("\x02\xc0"), "an ETW trace (.etl) from Windows", "Open it with PerfView." },
	{ ANYWHERE, BYTES("speedscope.app/file-format-schema"), "a speedscope profile", USE_THE_TRACE },
	{ ANYWHERE, BYTES("\"traceEvents\""), "a Chromium trace", USE_THE_TRACE },
	{ ANYWHERE, BYTES("\"exporter\""), "a speedscope profile", USE_THE_TRACE },
};

bool foreign_file_is_tar(int fd)
{
	char start[TAR_MARK_AT + sizeof(TAR_MARK)] = { 0 };
	file_read_at(fd, start, sizeof(start) - 1, 0);
	return strcmp(start + TAR_MARK_AT, TAR_MARK) == 0 && memcmp(start, CHUNK_MARKER, CHUNK_MARKER_SIZE) != 0;
}

struct error *foreign_file_error(int fd, const char *name)
{
	uint8_t start[START_SIZE] = { 0 };
	size_t size = file_read_at(fd, start, sizeof(start), 0);
	if (!size)
		return error_hint(error_corrupt("%s is empty", name), "Copy or write it again.");
	for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
		bool matches = formats[i].offset == ANYWHERE
				       ? memmem(start, size, formats[i].mark, formats[i].mark_size) != NULL
				       : memcmp(start + formats[i].offset, formats[i].mark, formats[i].mark_size) == 0;
		if (matches)
			return error_hint(error_unsupported("%s is %s", name, formats[i].description), "%s",
					  formats[i].hint);
	}
	return error_unsupported("%s is not a kind of file that heapwhy reads", name);
}
