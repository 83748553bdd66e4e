// What is mapped where in a process.
#pragma once

#include "base/string_pool.h"

struct mapping {
	uint64_t start, end;
	uint64_t offset;  // in the file
	uint64_t inode;   // 0 if unknown
	const char *path; // as the target names it; "" for anonymous memory
	bool deleted;     // the path no longer leads to this file
	int protection;   // PROT_ bits; this and the next are known only from /proc
	bool is_shared;   // MAP_SHARED
};
DEFINE_VEC(mapping_vec, struct mapping);

struct mappings {
	struct mapping_vec list; // by address
	struct string_pool paths;
	const char *program; // the path of the main program, or NULL if unknown
};

/** @path may end in " (deleted)". Mappings must be added in order of address, or sorted afterwards. */
void mappings_add(struct mappings *mappings, struct mapping mapping, const char *path);

/** Replaces @mappings by those in the text of a /proc/PID/maps, which is changed on the way. */
void mappings_parse(struct mappings *mappings, char *text);

/** @path may end in " (deleted)". */
void mappings_set_program(struct mappings *mappings, const char *path);

/** The mapping of the main program's first page, or NULL. */
const struct mapping *mappings_find_program(const struct mappings *mappings);

const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address);

/** The lowest mapping of a file whose name, without its folder, matches the glob @pattern; or NULL. */
const struct mapping *mappings_find_file(const struct mappings *mappings, const char *pattern);

void mappings_deinit(struct mappings *mappings);
