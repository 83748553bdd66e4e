#include "agent/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

#define LOCK_HAS_WAITERS 1u
#define LOCK_SPINS 100
#define KERNEL_SIGNAL_SET_SIZE 8
#define HIGHEST_ERRNO 4095

static void *pages_of(long result)
{
	return result < 0 && result >= -HIGHEST_ERRNO ? NULL : (void *)result;
}

void *pages_map(void *wanted, size_t size, int protection, int flags, long fd)
{
	return pages_of(SYSTEM_CALL(MAP_CALL, wanted, size, protection, flags, fd, 0));
}

bool file_reserve(long fd, size_t size)
{
	// With 32 bits, the start and the size take two arguments each.
	return SYSTEM_CALL(SYS_fallocate, fd, 0, 0, WORD == 8 ? size : 0, size) == 0;
}

void *pages_create(size_t size)
{
	void *pages = pages_map(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (pages) {
		SYSTEM_CALL(SYS_madvise, pages, size, MADV_DONTFORK);
		SYSTEM_CALL(SYS_madvise, pages, size, MADV_NOHUGEPAGE);
	}
	return pages;
}

void *pages_resize(void *pages, size_t size, size_t new_size)
{
	return pages ? pages_of(SYSTEM_CALL(SYS_mremap, pages, size, new_size, MREMAP_MAYMOVE))
		     : pages_create(new_size);
}

void pages_destroy(void *pages, size_t size)
{
	if (pages)
		SYSTEM_CALL(SYS_munmap, pages, size);
}

bool is_readable(uintptr_t address)
{
	// The kernel copies the set in before it rejects the operation, so this changes nothing.
	address &= ~(uintptr_t)(KERNEL_SIGNAL_SET_SIZE - 1);
	return address && SYSTEM_CALL(SYS_rt_sigprocmask, -1, address, NULL, KERNEL_SIGNAL_SET_SIZE) == -EINVAL;
}

bool futex_wait(_Atomic uint32_t *word, uint32_t value, long milliseconds)
{
	const struct timespec limit = { milliseconds / 1000, milliseconds % 1000 * 1000000 };
	return SYSTEM_CALL(SYS_futex, word, FUTEX_WAIT, value, milliseconds ? &limit : NULL) != -ETIMEDOUT;
}

void futex_wake(_Atomic uint32_t *word)
{
	SYSTEM_CALL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void sleep_a_millisecond(void)
{
	const struct timespec span = { 0, 1000000 };
	SYSTEM_CALL(SYS_nanosleep, &span);
}

/** The word names its holder, so that taking a lock and saying who has it are one step. */
bool lock_take(struct lock *lock)
{
	const uint32_t self = (uint32_t)(thread_pointer() / PAGE) << 2 | 2;
	uint32_t waiters = 0;
	for (unsigned spins = 0;; spins++) {
		uint32_t seen = atomic_load_explicit(&lock->word, memory_order_relaxed);
		if (!seen && atomic_compare_exchange_strong(&lock->word, &seen, self | waiters))
			return true;
		if ((seen & ~LOCK_HAS_WAITERS) == self)
			return false;
		if (spins < LOCK_SPINS) {
			spin_once();
		} else if (atomic_compare_exchange_strong(&lock->word, &seen, seen | LOCK_HAS_WAITERS)) {
			SYSTEM_CALL(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, seen | LOCK_HAS_WAITERS);
			waiters = LOCK_HAS_WAITERS;
		}
	}
}

void lock_release(struct lock *lock)
{
	if (atomic_exchange(&lock->word, 0) & LOCK_HAS_WAITERS)
		SYSTEM_CALL(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}
