#include "process/image.h"

#define CACHED_PAGES 512

void image_add(struct image *image, struct extent extent)
{
	struct extent *last = image->extents.count ? &image->extents.items[image->extents.count - 1] : NULL;
	if (last && last->address + last->size == extent.address && last->data + last->size == extent.data)
		last->size += extent.size;
	else if (extent.size)
		extent_vec_push(&image->extents, extent);
}

static const struct extent *extent_at(const struct image *image, uint64_t address)
{
	const struct extent *extent = VEC_FLOOR(&image->extents, address);
	return extent && address - extent->address < extent->size ? extent : NULL;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size)
{
	const struct extent *extent = extent_at(image, address);
	if (!extent || size > extent->size - (address - extent->address))
		return NULL;
	return extent->data + (address - extent->address);
}

uint64_t image_own_size(const struct image *image, uint64_t address, uint64_t size)
{
	uint64_t held = 0;
	for (const struct extent *extent; held < size && (extent = extent_at(image, address + held));)
		held = extent->address + extent->size - address;
	return MIN(held, size);
}

uint64_t image_next_own(const struct image *image, uint64_t address)
{
	if (extent_at(image, address))
		return address;
	size_t below = count_at_or_below(image->extents.items, image->extents.count, sizeof(struct extent), address);
	return below < image->extents.count ? image->extents.items[below].address : UINT64_MAX;
}

size_t image_read_own(const struct image *image, uint64_t address, void *data, size_t size)
{
	size_t done = 0;
	for (const struct extent *extent; done < size && (extent = extent_at(image, address + done));) {
		uint64_t skipped = address + done - extent->address;
		size_t count = MIN(size - done, extent->size - skipped);
		memcpy((uint8_t *)data + done, extent->data + skipped, count);
		done += count;
	}
	return done;
}

static size_t read_through_cache(struct image *image, uint64_t address, void *data, size_t size)
{
	if (!image->cached_pages) {
		image->cached_addresses = xcalloc(CACHED_PAGES, sizeof(*image->cached_addresses));
		image->cached_pages = xcalloc(CACHED_PAGES, MEMORY_PAGE);
	}
	uint64_t page = align_down(address, MEMORY_PAGE);
	size_t slot = page / MEMORY_PAGE % CACHED_PAGES;
	uint8_t *bytes = image->cached_pages + slot * MEMORY_PAGE;
	if (!page || image->cached_addresses[slot] != page) {
		image->cached_addresses[slot] = 0;
		if (!memory_read(image->rest, page, bytes, MEMORY_PAGE))
			return 0;
		image->cached_addresses[slot] = page;
	}
	size = MIN(size, page + MEMORY_PAGE - address);
	memcpy(data, bytes + (address - page), size);
	return size;
}

static size_t read_rest(struct image *image, uint64_t address, void *data, size_t size)
{
	image->reads_of_rest++;
	size = MIN(size, image_next_own(image, address) - address);
	if (size < MEMORY_PAGE)
		return read_through_cache(image, address, data, size);
	return image->rest->read(image->rest, address, data, size);
}

static size_t read_image(struct memory *memory, uint64_t address, void *data, size_t size)
{
	struct image *image = CONTAINER_OF(memory, struct image, memory);
	size_t done = 0;
	for (size_t got = 1; got && done < size; done += got) {
		got = image_read_own(image, address + done, (uint8_t *)data + done, size - done);
		if (!got)
			got = read_rest(image, address + done, (uint8_t *)data + done, size - done);
	}
	return done;
}

struct image image_make(struct memory *rest)
{
	return (struct image){ .memory = { read_image }, .rest = rest };
}

void image_deinit(struct image *image)
{
	extent_vec_deinit(&image->extents);
	thread_vec_deinit(&image->threads);
	free(TAKE(image->cached_addresses));
	free(TAKE(image->cached_pages));
}
