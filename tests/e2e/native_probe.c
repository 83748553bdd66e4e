// Asks src/symbols/native.h questions, for test_native_symbols.py:  native_probe ROOT FOLDER|-
// Each line of input is an inode, an offset and a path below ROOT. Its answer is one line with a tab after each frame.
#include <fcntl.h>
#include <stdio.h>

#include "process/file_root.h"
#include "symbols/native.h"
#include "symbols/native_worker.h"

static int open_below(void *root, const char *path)
{
	return file_root_open(*(int *)root, path);
}

int main(int argc, char **argv)
{
	native_worker_serve_if_asked(argc, argv);
	if (argc != 3)
		return 2;
	int root = open(argv[1], O_PATH | O_CLOEXEC);
	AUTO(drop_native_symbols)
	struct native_symbols *symbols =
		native_symbols_create(open_below, &root, strcmp(argv[2], "-") ? argv[2] : NULL);
	AUTO(frame_vec_deinit) struct frame_vec frames = { 0 };
	for (char line[4096], *rest; fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		struct native_place place = { .inode = strtoull(line, &rest, 10) };
		place.offset = strtoull(rest, &rest, 10);
		place.path = rest + 1;
		native_symbols_find(symbols, &place, &frames);
		VEC_FOR_EACH (frame, &frames)
			printf("%d %u %s\v%s\t", frame->in_framework, frame->line, frame->file ? frame->file : "",
			       frame->function ? frame->function : "");
		putchar('\n');
		fflush(stdout);
	}
	VEC_FOR_EACH (warning, native_symbols_warnings(symbols))
		fprintf(stderr, "%s\n", *warning);
	return 0;
}
