#include "server/page.h"

__asm__(".pushsection .rodata\n"
	"page_start: .incbin \"" PAGE_FILE "\"\n"
	"page_end:\n"
	".popsection\n");
extern const uint8_t page_start[] __attribute__((visibility("hidden")));
extern const uint8_t page_end[] __attribute__((visibility("hidden")));

struct reader page_html(void)
{
	return reader_over(page_start, (uintptr_t)page_end - (uintptr_t)page_start);
}
