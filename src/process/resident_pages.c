#include "process/resident_pages.h"

#include "process/pagemap.h"

struct error *resident_pages_read(struct resident_pages *pages, const struct process *process,
				  const struct mappings *mappings)
{
	AUTO(drop_pagemap) struct pagemap *pagemap = NULL;
	AUTO(address_range_vec_deinit) struct address_range_vec doubtful = { 0 };
	TRY(pagemap_open(process, &pagemap));
	VEC_FOR_EACH (mapping, &mappings->list)
		pagemap_list(pagemap, mapping, &pages->runs, &doubtful);
	if (pagemap_is_gone(pagemap))
		return error_not_found("/proc/%d/pagemap is empty", process->pid);
	// No page tells whether it is the zero page or shared after a fork(), so the majority decides for all.
	if (pagemap_share_of_real(pagemap) > 0.5) {
		VEC_FOR_EACH (run, &doubtful)
			address_range_vec_push(&pages->runs, *run);
		address_range_vec_sort(&pages->runs, compare_leading_u64);
	}
	VEC_FOR_EACH (run, &pages->runs) {
		u64_vec_push(&pages->before, pages->total);
		pages->total += run->end - run->start;
	}
	return NULL;
}

void resident_pages_deinit(struct resident_pages *pages)
{
	address_range_vec_deinit(&pages->runs);
	u64_vec_deinit(&pages->before);
}

static uint64_t bytes_below(const struct resident_pages *pages, uint64_t address)
{
	const struct address_range *run = VEC_FLOOR(&pages->runs, address);
	return run ? pages->before.items[run - pages->runs.items] + MIN(address, run->end) - run->start : 0;
}

uint64_t resident_bytes_in(const struct resident_pages *pages, uint64_t start, uint64_t end)
{
	return start < end ? bytes_below(pages, end) - bytes_below(pages, start) : 0;
}

struct address_range resident_run_in(const struct resident_pages *pages, uint64_t start, uint64_t end)
{
	const struct address_range *runs = pages->runs.items;
	size_t index = count_at_or_below(runs, pages->runs.count, sizeof(*runs), start);
	if (index && runs[index - 1].end > start)
		index--;
	if (index == pages->runs.count || runs[index].start >= end)
		return (struct address_range){ end, end };
	return (struct address_range){ MAX(runs[index].start, start), MIN(runs[index].end, end) };
}
