#include "process/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/file.h"

// From the kernel's Documentation/admin-guide/mm/pagemap.rst.
#define ENTRY_PRESENT ((uint64_t)1 << 63)
#define ENTRY_OF_FILE ((uint64_t)1 << 61) // or of shared anonymous memory
#define ENTRY_EXCLUSIVE ((uint64_t)1 << 56)

// struct pm_scan_arg and struct page_region of linux/fs.h, from 6.7.
struct scan_request {
	uint64_t size, flags, start, end, walk_end, regions, region_count, most_pages;
	uint64_t inverted, all_of, any_of, returned;
};
struct scan_region {
	uint64_t start, end, categories;
};
#define SCAN_PAGES _IOWR('f', 16, struct scan_request)
#define CATEGORY_PRESENT (1 << 3)

#define WINDOW_PAGES 512
#define MOST_WITHOUT_SCAN (256 * GIB)

struct pagemap {
	const struct process *process;
	int fd;
	uint64_t page_size;
	uint64_t anonymous_at_start;
	uint64_t private_anonymous, doubtful; // counted so far
	uint64_t window_start, window_end;    // the addresses that the entries are for
	uint64_t entries[WINDOW_PAGES];
	struct address_range_vec *certain_pages, *doubtful_pages; // set during pagemap_list()
};

static uint64_t anonymous_bytes(const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (error_discard(process_read_file(process, "status", &text)))
		return 0;
	return keyed_number(buffer_text(&text), "RssAnon:") * KIB;
}

struct error *pagemap_open(const struct process *process, struct pagemap **ret)
{
	int fd = openat(process->folder, "pagemap", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "opening /proc/%d/pagemap", process->pid);
	struct pagemap *pagemap = xcalloc(1, sizeof(*pagemap));
	pagemap->process = process;
	pagemap->fd = fd;
	pagemap->page_size = (uint64_t)getpagesize();
	pagemap->anonymous_at_start = anonymous_bytes(process);
	*ret = pagemap;
	return NULL;
}

void pagemap_destroy(struct pagemap *pagemap)
{
	if (!pagemap)
		return;
	close(pagemap->fd);
	free(pagemap);
}

bool pagemap_is_gone(const struct pagemap *pagemap)
{
	uint64_t entry;
	return file_read_at(pagemap->fd, &entry, sizeof(entry), 0) != sizeof(entry);
}

/** Moves *@address on to the first present page, or to @end. Fails on a kernel that cannot tell. */
static bool skip_absent(const struct pagemap *pagemap, uint64_t *address, uint64_t end)
{
	struct scan_region region = { 0 };
	struct scan_request request = {
		.size = sizeof(request),
		.start = *address,
		.end = end,
		.regions = (uintptr_t)&region,
		.region_count = 1,
		.most_pages = 1,
		.all_of = CATEGORY_PRESENT,
		.returned = CATEGORY_PRESENT,
	};
	int found = ioctl(pagemap->fd, SCAN_PAGES, &request);
	if (found >= 0)
		*address = found ? MAX(region.start, *address) : end;
	return found >= 0;
}

bool pagemap_is_too_large(struct pagemap *pagemap, const struct mapping *mapping)
{
	uint64_t address = mapping->start;
	return mapping->end - mapping->start > MOST_WITHOUT_SCAN &&
	       !skip_absent(pagemap, &address, address + pagemap->page_size);
}

/** It goes on past the mapping: most are a few pages long, and the one after is asked for next. */
static bool fill_window(struct pagemap *pagemap, uint64_t start)
{
	size_t size = file_read_at(pagemap->fd, pagemap->entries, sizeof(pagemap->entries),
				   start / pagemap->page_size * sizeof(uint64_t));
	pagemap->window_start = start;
	pagemap->window_end = start + size / sizeof(uint64_t) * pagemap->page_size;
	return pagemap->window_end > start;
}

/** Whether pages of the file count as dirty. */
static bool is_written_or_in_memory(const struct mapping *mapping)
{
	static const char *const prefixes[] = { "/memfd:", "/SYSV", "/dev/zero", "/dev/shm/", "[anon_shmem:" };
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (starts_with(mapping->path, prefixes[i]))
			return true;
	return mapping->is_shared && mapping->protection & PROT_WRITE;
}

static void list_entries(struct pagemap *pagemap, const uint64_t *entries, uint64_t start, uint64_t end,
			 bool has_no_file)
{
	for (uint64_t address = start; address < end; address += pagemap->page_size, entries++) {
		if (!(*entries & ENTRY_PRESENT))
			continue;
		bool is_certain = *entries & ENTRY_EXCLUSIVE || (*entries & ENTRY_OF_FILE && !has_no_file);
		struct address_range_vec *runs = is_certain ? pagemap->certain_pages : pagemap->doubtful_pages;
		if (!runs->count || runs->items[runs->count - 1].end != address)
			address_range_vec_push(runs, (struct address_range){ address, address });
		runs->items[runs->count - 1].end += pagemap->page_size;
	}
}

/** For addresses in the window. */
static bool count_entries(struct pagemap *pagemap, const struct mapping *mapping, uint64_t start, uint64_t end,
			  struct residency *sum)
{
	uint64_t page = pagemap->page_size;
	uint64_t bytes[2][2] = { 0 }; // by whether they are of a file, and whether they are exclusive
	const uint64_t *entries = pagemap->entries + (start - pagemap->window_start) / page;
	for (size_t i = 0, count = (end - start) / page; i < count; i++)
		if (entries[i] & ENTRY_PRESENT)
			bytes[!!(entries[i] & ENTRY_OF_FILE)][!!(entries[i] & ENTRY_EXCLUSIVE)] += page;

	// Some kernels call the huge zero page a file's.
	bool has_no_file = !mapping->inode && !mapping->is_shared && strcmp(mapping->path, "[vdso]") != 0;
	if (pagemap->certain_pages)
		list_entries(pagemap, entries, start, end, has_no_file);
	uint64_t doubtful = bytes[0][0] + (has_no_file ? bytes[1][0] : 0);
	sum->doubtful += doubtful;
	sum->shared += has_no_file ? 0 : bytes[1][0];
	sum->private_dirty += bytes[0][1];
	*(is_written_or_in_memory(mapping) ? &sum->private_dirty : &sum->private_clean) += bytes[1][1];
	pagemap->doubtful += doubtful;
	pagemap->private_anonymous += bytes[0][1];
	return bytes[0][0] || bytes[0][1] || bytes[1][0] || bytes[1][1];
}

bool pagemap_count(struct pagemap *pagemap, const struct mapping *mapping, uint64_t start, uint64_t end,
		   struct residency *sum)
{
	bool any = false, in_hole = true;
	while (start < end) {
		if (start < pagemap->window_start || start >= pagemap->window_end) {
			if (in_hole && end - start > WINDOW_PAGES * pagemap->page_size)
				skip_absent(pagemap, &start, end);
			if (start >= end || !fill_window(pagemap, start))
				break;
		}
		uint64_t stop = MIN(end, pagemap->window_end);
		in_hole = !count_entries(pagemap, mapping, start, stop, sum);
		any |= !in_hole;
		start = stop;
	}
	return any;
}

void pagemap_list(struct pagemap *pagemap, const struct mapping *mapping, struct address_range_vec *certain,
		  struct address_range_vec *doubtful)
{
	uint64_t start = mapping->start;
	if (mapping->protection ? pagemap_is_too_large(pagemap, mapping) : !skip_absent(pagemap, &start, mapping->end))
		return;
	pagemap->certain_pages = certain;
	pagemap->doubtful_pages = doubtful;
	pagemap_count(pagemap, mapping, start, mapping->end, &(struct residency){ 0 });
	pagemap->certain_pages = pagemap->doubtful_pages = NULL;
}

double pagemap_share_of_real(const struct pagemap *pagemap)
{
	if (!pagemap->doubtful)
		return 0;
	// The lower of two readings, so that what the process touched or freed meanwhile is not taken for shared.
	uint64_t at_end = anonymous_bytes(pagemap->process);
	uint64_t anonymous = MIN(pagemap->anonymous_at_start, at_end);
	uint64_t shared = anonymous - MIN(anonymous, pagemap->private_anonymous);
	return (double)MIN(shared, pagemap->doubtful) / (double)pagemap->doubtful;
}
