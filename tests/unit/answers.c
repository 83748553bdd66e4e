#include "answers.h"

#include <sys/mman.h>

#include "base/file.h"
#include "synthetic.h"

char *rendered(const struct answer *answer, enum answer_format format)
{
	AUTO(drop_fd) int fd = memfd_create("answer", 0);
	assert_ok(render_answer(answer, &(struct render_target){ fd, "answer", format, false }));
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	char *text = xcalloc(size + 1, 1);
	assert_int_equal(file_read_at(fd, text, size, 0), size);
	return text;
}

void assert_text_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\n%s\nlacks\n%s", text, part);
}
