#include "server/page.h"

#include "base/embed.h"

EMBED_FILE(embedded_page, PAGE_FILE);

struct reader page_html(void)
{
	return embedded_page();
}
