// Which pages of a process are resident, from /proc/PID/pagemap. Unlike smaps it works on any part of a mapping, and it
// never keeps the process from calling mmap() for longer than it takes to look at 2 MiB.
//
// An entry tells whether a page is present, is a file's, and is mapped only once. That leaves some things open:
// - Dirty or clean. Anonymous memory, memfds and writable shared mappings count as dirty, and other file pages as
//   clean. smaps knows better: a file that was just written is dirty until it reaches the disk, or for good on tmpfs.
// - The zero page, which stands in for memory that was only read, looks like an anonymous page that is shared after a
//   fork(). Both are `doubtful`; pagemap_share_of_real() tells how much of that is resident.
// - hugetlbfs pages count here, though not in the kernel's figure for the process.
#pragma once

#include "model/memory_map.h"
#include "process/process.h"

/** In bytes. */
struct residency {
	uint64_t private_dirty, private_clean, shared, doubtful;
};

struct pagemap;

/** For one pass over the process, best in order of address. It does not follow an exec(). */
MUST_USE struct error *pagemap_open(const struct process *process, struct pagemap **ret);
/** Accepts NULL. */
void pagemap_destroy(struct pagemap *pagemap);

static inline void drop_pagemap(struct pagemap **pagemap)
{
	pagemap_destroy(*pagemap);
}

/** Whether the address space that was opened is no more. Then all that was read of it is in doubt. */
bool pagemap_is_gone(const struct pagemap *pagemap);

/** Before Linux 6.7, empty address space takes as long to read as full. Tells whether that rules @mapping out. */
bool pagemap_is_too_large(struct pagemap *pagemap, const struct mapping *mapping);

/** Adds the pages of @mapping from @start to @end to @sum, and tells whether there were any. */
bool pagemap_count(struct pagemap *pagemap, const struct mapping *mapping, uint64_t start, uint64_t end,
		   struct residency *sum);

/**
 * Counts all of @mapping, and appends its pages to @certain or @doubtful. Where empty address space is slow to read, it
 * leaves out PROT_NONE mappings and those that are too large.
 */
void pagemap_list(struct pagemap *pagemap, const struct mapping *mapping, struct address_range_vec *certain,
		  struct address_range_vec *doubtful);

/** After the whole process has been counted: the part of the doubtful pages, from 0 to 1, that is no zero page. */
double pagemap_share_of_real(const struct pagemap *pagemap);
