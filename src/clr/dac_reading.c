#include "clr/dac_reading.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/common.h"

static bool allow(int rules, int fd)
{
	const struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_READ_FILE, fd };
	// EBADFD: a file in memory, which needs no rule.
	return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 || errno == EBADFD;
}

void dac_limit_reading(int first, int last)
{
	// A distribution's DAC may need a library beyond those that it is given.
	static const char *const libraries[] = { "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache" };
	const struct landlock_ruleset_attr handled = { .handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE |
									    LANDLOCK_ACCESS_FS_READ_DIR };
	AUTO(drop_fd) int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	for (int fd = first; fd <= last; fd++)
		if (rules < 0 || !allow(rules, fd))
			return;
	for (size_t i = 0; i < ARRAY_LENGTH(libraries); i++) {
		AUTO(drop_fd) int place = open(libraries[i], O_PATH | O_CLOEXEC);
		if (place >= 0)
			allow(rules, place);
	}
	syscall(SYS_landlock_restrict_self, rules, 0);
}
