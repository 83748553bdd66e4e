// A C++ library that allocates below inlined, templated and file-local functions.
// Tests find lines by the comments that start with "line:".
#include <cstdlib>
#include <string>
#include <vector>

namespace imaging
{
namespace
{
__attribute__((always_inline)) inline void *raw_pixels(size_t bytes)
{
	void *pixels = malloc(bytes); // line: malloc
	asm volatile("" : "+r"(pixels));
	return pixels;
}
} // namespace

template <typename Pixel> struct Canvas {
	__attribute__((always_inline)) static Pixel *allocate(size_t count)
	{
		return static_cast<Pixel *>(raw_pixels(count * sizeof(Pixel))); // line: raw_pixels
	}
};

struct Decoder {
	void *decode(size_t bytes, const std::string &format);
	std::vector<std::vector<char>> history;
};

__attribute__((noinline)) void *Decoder::decode(size_t bytes, const std::string &format)
{
	return format.empty() ? nullptr : Canvas<int>::allocate(bytes / sizeof(int)); // line: allocate
}

static Decoder &decoder = *new Decoder; // never destroyed, so that its memory is live at the end
} // namespace imaging

extern "C" void *images_decode(size_t bytes)
{
#ifdef __x86_64__
	// Without frame pointers this register is free, and a walk that follows it goes astray.
	asm volatile("mov $1, %%ebp" : : : "rbp", "memory");
#endif
	void *pixels = imaging::decoder.decode(bytes, "raw"); // line: decode
	asm volatile("" : "+r"(pixels));
	return pixels;
}

extern "C" void images_remember(size_t bytes)
{
	imaging::decoder.history.emplace_back(bytes); // line: emplace_back
}
