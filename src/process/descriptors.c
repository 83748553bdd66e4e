#include "process/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "process/process.h"

#define CLOSES_UP_TO 1024 // on a kernel without close_range()

void descriptors_close_all_but(int first, const int *kept, size_t count)
{
	AUTO(u32_vec_deinit) struct u32_vec numbers = { 0 };
	proc_list_ids(AT_FDCWD, "/proc/self/fd", &numbers);
	VEC_FOR_EACH (number, &numbers) {
		bool stays = (int)*number < first;
		for (size_t i = 0; i < count; i++)
			stays |= (int)*number == kept[i];
		if (!stays)
			close((int)*number);
	}
}

void descriptors_close_from(int first)
{
	if (syscall(SYS_close_range, first, ~0U, 0) < 0)
		for (int fd = first; fd < CLOSES_UP_TO; fd++)
			close(fd);
}

void descriptors_allow_most(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
