// Control groups of both versions, the target's root and the memory map, on folders made up here.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "process/cgroup.h"
#include "process/cgroup_meter.h"
#include "process/file_root.h"
#include "process/live_memory.h"
#include "process/oom_witness.h"
#include "synthetic.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static char *folder;
static int our_root;

static int enter_new_folder(void **state)
{
	(void)state;
	our_root = open("/", O_PATH);
	folder = xstrdup("/tmp/heapwhy-unit-XXXXXX");
	return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static int remove_folder(void **state)
{
	(void)state;
	AUTO(drop_memory) char *path = TAKE(folder);
	close(our_root);
	return chdir("/") || nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

PRINTF_LIKE(2) static void put(const char *path, const char *format, ...)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		AUTO(drop_memory) char *parent = xstrndup(path, (size_t)(slash - path));
		mkdir(parent, 0700);
	}
	AUTO(drop_fd) int fd = creat(path, 0600);
	va_list arguments;
	va_start(arguments, format);
	assert_true(vdprintf(fd, format, arguments) > 0);
	va_end(arguments);
}

static void put_pod_of_version_2(void)
{
	put("self/cgroup", "0::/pod/cri-containerd-" CONTAINER ".scope\n");
	put("self/mountinfo", "1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / %s/v2 rw shared:4 - cgroup2 cgroup2 rw\n",
	    folder);
	put("v2/pod/memory.max", "%lu\n", 256 * MIB);
	put("v2/pod/memory.current", "%lu\n", 200 * MIB);
	put("v2/pod/memory.stat", "anon 1\nfile_mapped %lu\nfile_dirty %lu\ninactive_file %lu\nactive_file %lu\n",
	    10 * MIB, 4 * MIB, 24 * MIB, 30 * MIB);
	put("v2/pod/cpu.max", "150000 100000\n");
	put("v2/pod/cri-containerd-" CONTAINER ".scope/memory.max", "max\n");
	put("v2/pod/cri-containerd-" CONTAINER ".scope/cpu.max", "max 100000\n");
}

static void the_tightest_ancestor_sets_the_room(void **state)
{
	(void)state;
	put_pod_of_version_2();
	struct memory_room room = cgroup_room("self");
	assert_int_equal(room.bytes, (56 + 20 - 32) * MIB);
	assert_int_equal(room.to_brink, (56 + 20 + 20) * MIB);
	assert_false(room.shared_oom);
	assert_int_equal(cgroup_cpus("self"), 2);

	put("v2/pod/memory.high", "%lu\n", 246 * MIB);
	assert_int_equal(cgroup_room("self").bytes, (46 + 20 - 32) * MIB);
}

static void a_shared_fate_doubles_the_margin(void **state)
{
	(void)state;
	put_pod_of_version_2();
	put("v2/pod/cri-containerd-" CONTAINER ".scope/memory.oom.group", "1\n");
	struct memory_room room = cgroup_room("self");
	assert_true(room.shared_oom);
	assert_int_equal(room.bytes, (56 + 20 - 64) * MIB);
}

static void a_target_has_its_limit_and_container(void **state)
{
	(void)state;
	put_pod_of_version_2();
	// A path that no real hierarchy has, outside our own cgroup namespace: only the target's mounts show it.
	put("self/cgroup", "0::/../" CONTAINER "\n");
	put("self/mountinfo", "2 1 0:2 /../" CONTAINER " %s/v2/pod rw - cgroup2 cgroup2 rw\n", folder);
	AUTO(drop_fd) int self = open("self", O_PATH);
	struct cgroup_facts facts =
		cgroup_facts_of(&(struct process){ .pid = getpid(), .folder = self, .root = our_root });
	assert_int_equal(facts.memory_limit, 256 * MIB);
	assert_string_equal(facts.container, CONTAINER);
}

static void usage_is_that_of_the_tightest_group_less_idle_cache(void **state)
{
	(void)state;
	put_pod_of_version_2();
	put("self/cgroup", "0::/../pod/cri-containerd-" CONTAINER ".scope\n");
	put("self/mountinfo", "2 1 0:2 /.. %s/v2 rw - cgroup2 cgroup2 rw\n", folder);
	put("v2/pod/cri-containerd-" CONTAINER ".scope/memory.current", "%lu\n", 90 * MIB);
	AUTO(drop_fd) int self = open("self", O_PATH);
	const struct process process = { .pid = getpid(), .folder = self, .root = our_root };
	struct cgroup_meter *meter = cgroup_meter_create(&process);
	struct cgroup_usage usage = cgroup_meter_read(meter);
	assert_int_equal(usage.bytes, (200 - 24) * MIB);
	assert_int_equal(usage.limit, 256 * MIB);

	put("v2/pod/memory.max", "max\n");
	usage = cgroup_meter_read(meter);
	assert_int_equal(usage.bytes, 90 * MIB);
	assert_int_equal(usage.limit, 0);

	put("self/cgroup", "0::/../pod\n");
	assert_int_equal(cgroup_meter_read(meter).bytes, 0);
	cgroup_meter_destroy(meter);
}

static void version_1_is_read_below_its_mount_root(void **state)
{
	(void)state;
	put("self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n");
	put("self/mountinfo",
	    "3 1 0:3 /docker/a %s/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
	    "4 1 0:4 /docker/a %s/memory rw - cgroup cgroup rw,memory\n",
	    folder, folder);
	put("memory/memory.limit_in_bytes", "%lu\n", 128 * MIB);
	put("memory/memory.usage_in_bytes", "%lu\n", 120 * MIB);
	put("memory/memory.stat", "inactive_file 0\ntotal_inactive_file %lu\n", 2 * MIB);
	put("cpu/cpu.cfs_quota_us", "-1\n");
	put("cpu/cpu.cfs_period_us", "100000\n");
	struct memory_room room = cgroup_room("self");
	assert_int_equal(room.bytes, 0);
	assert_int_equal(room.to_brink, 10 * MIB);
	assert_int_equal(cgroup_cpus("self"), UINT_MAX);

	put("cpu/cpu.cfs_quota_us", "50000\n");
	assert_int_equal(cgroup_cpus("self"), 1);
}

#define GROUP "v2/pod/cri-containerd-" CONTAINER ".scope"

/** A process of 200 MiB in the pod, whose group has seen two kills. Its pid is ours, for the way to its root. */
static struct oom_witness *witness_pod(struct process *process)
{
	put_pod_of_version_2();
	put("self/cgroup", "0::/../pod/cri-containerd-" CONTAINER ".scope\n");
	put("self/mountinfo", "2 1 0:2 /.. %s/v2 rw - cgroup2 cgroup2 rw\n", folder);
	put("self/statm", "99999 %lu 0\n", 200 * MIB / (uint64_t)getpagesize());
	put("self/status", "ShdPnd:\t0000000000000000\n");
	put(GROUP "/memory.events", "low 0\nhigh 0\nmax 90\noom 7\noom_kill 2\noom_group_kill 0\n");
	*process = (struct process){ .pid = getpid(), .folder = open("self", O_PATH), .root = our_root };
	return oom_witness_create(process);
}

static struct process_end end_witness(struct oom_witness *witness, struct process *process, int exit_code)
{
	put("self/statm", "0 0 0\n");
	struct process_end end = oom_witness_conclude(witness, exit_code);
	oom_witness_destroy(witness);
	close(process->folder);
	return end;
}

static void a_kill_of_version_2_is_seen(void **state)
{
	(void)state;
	struct process process;
	struct oom_witness *witness = witness_pod(&process);
	put(GROUP "/memory.events", "oom 8\noom_kill 3\n");
	put("self/status", "ShdPnd:\t0000000000000100\n");
	assert_true(oom_witness_poll(witness));
	struct process_end end = end_witness(witness, &process, 137);
	assert_int_equal(end.oom, OOM_YES);
	assert_int_equal(end.limit, 256 * MIB);
}

static void a_kill_that_it_outlives_is_a_neighbours(void **state)
{
	(void)state;
	struct process process;
	struct oom_witness *witness = witness_pod(&process);
	put(GROUP "/memory.events", "oom 8\noom_kill 3\n");
	assert_false(oom_witness_poll(witness));
	assert_int_equal(end_witness(witness, &process, 137).oom, OOM_NO);
}

static void evidence_of_a_kill_is_weighed(void **state)
{
	(void)state;
	static const struct {
		struct oom_evidence evidence; // exit code, kills, is own, rivals, resident, used, limit
		enum oom_verdict verdict;
	} cases[] = {
		{ { 137, 1, true, 0, 90, 95, 100 }, OOM_YES },
		{ { -1, 1, true, 0, 90, 95, 100 }, OOM_YES },
		{ { 137, 1, true, 0, 10, 95, 100 }, OOM_YES },      // a tmpfs had the rest
		{ { 137, 2, true, 1, 30, 95, 100 }, OOM_YES },      // with its whole group
		{ { 137, 1, true, 0, 10, 10, 100 }, OOM_PROBABLY }, // in one burst
		{ { 137, 1, false, 0, 90, 0, 100 }, OOM_PROBABLY }, // by the machine's count
		{ { 137, 1, false, 0, 10, 10, 100 }, OOM_NO },
		{ { 137, 1, true, 1, 30, 95, 100 }, OOM_NO }, // the container's first process was, and took it along
		{ { 137, 0, true, 0, 99, 99, 100 }, OOM_NO },
		{ { 143, 1, true, 0, 90, 95, 100 }, OOM_NO },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		const char *doubt = NULL;
		assert_int_equal(oom_judge(&cases[i].evidence, &doubt), cases[i].verdict);
		assert_int_equal(*doubt != 0, cases[i].verdict == OOM_PROBABLY);
	}
}

static char first_byte(int root, const char *path)
{
	char byte = 0;
	AUTO(drop_fd) int fd = file_root_open(root, path);
	file_read_at(fd, &byte, 1, 0);
	return byte;
}

static void links_stay_inside_the_root(void **state)
{
	(void)state;
	put("file", "outside");
	put("root/file", "inside");
	put("root/usr/lib/real", "real");
	assert_return_code(symlink("/usr/lib", "root/lib") | symlink("../../../file", "root/usr/climb") |
				   symlink("loop", "root/loop") | mkfifo("root/pipe", 0600),
			   errno);
	AUTO(drop_fd) int root = open("root", O_PATH);
	assert_int_equal(first_byte(root, "/lib/real"), 'r');
	assert_int_equal(first_byte(root, "/lib/.././lib/real"), 'r');
	assert_int_equal(first_byte(root, "/usr/climb"), 'i');
	assert_int_equal(first_byte(root, "/../file"), 'i');
	assert_int_equal(first_byte(FILE_ROOT_OWN, "file"), 'o');
	assert_int_equal(file_root_open(root, "/loop"), -1);
	assert_int_equal(errno, ELOOP);
	assert_int_equal(file_root_open(root, "/pipe"), -1);
	assert_int_equal(file_root_open(root, "/"), -1);
}

static void maps_keep_awkward_paths(void **state)
{
	(void)state;
	char text[] = "1000-2000 r--p 00003000 fe:00 77     /my app/libcoreclr.so (deleted)\n"
		      "2000-4000 rw-p 00000000 00:00 0 \n";
	AUTO(mappings_deinit) struct mappings mappings = { 0 };
	mappings_parse(&mappings, text);
	const struct mapping *library = mappings_find_file(&mappings, "libcoreclr.so");
	assert_ptr_equal(library, mappings_at(&mappings, 0x1fff));
	assert_string_equal(library->path, "/my app/libcoreclr.so");
	assert_true(library->deleted && library->offset == 0x3000 && library->inode == 77);
	assert_string_equal(mappings_at(&mappings, 0x2000)->path, "");
	assert_null(mappings_at(&mappings, 0x4000));
}

static void *map_untouched(const char *name, void *place)
{
	AUTO(drop_fd) int fd = open(name, O_RDONLY | O_CLOEXEC);
	void *memory = mmap(place, 1, PROT_READ, MAP_PRIVATE | (place ? MAP_FIXED : 0), fd, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void an_old_map_gives_no_bytes_of_a_file_that_has_gone(void **state)
{
	(void)state;
	put("first", "1");
	put("second", "2");
	void *place = map_untouched("first", NULL);
	AUTO(drop_process) struct process *process = NULL;
	assert_ok(process_open(getpid(), &process));
	AUTO(live_memory_deinit) struct live_memory live = LIVE_MEMORY_NONE;
	assert_ok(live_memory_init(&live, process));
	char before = 0, after = 0;
	live.memory.read(&live.memory, (uintptr_t)place, &before, 1);
	map_untouched("second", place);
	live.memory.read(&live.memory, (uintptr_t)place, &after, 1);
	munmap(place, 1);
	assert_int_equal(before, '1');
	assert_int_equal(after, '2');
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(the_tightest_ancestor_sets_the_room),
		IN_FOLDER(a_shared_fate_doubles_the_margin),
		IN_FOLDER(a_target_has_its_limit_and_container),
		IN_FOLDER(version_1_is_read_below_its_mount_root),
		IN_FOLDER(usage_is_that_of_the_tightest_group_less_idle_cache),
		IN_FOLDER(a_kill_of_version_2_is_seen),
		IN_FOLDER(a_kill_that_it_outlives_is_a_neighbours),
		cmocka_unit_test(evidence_of_a_kill_is_weighed),
		IN_FOLDER(links_stay_inside_the_root),
		cmocka_unit_test(maps_keep_awkward_paths),
		IN_FOLDER(an_old_map_gives_no_bytes_of_a_file_that_has_gone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
