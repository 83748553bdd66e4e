#include "process/oom_witness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/cgroup_meter.h"

#define SURVEY_INTERVAL SECOND
#define CALM_SURVEY_INTERVAL (5 * SECOND)
#define SURVEYS_IN_LIMIT 16 // it is also due when the group's usage has moved by this part of the limit
#define MOST_MEMBERS 64
#define TIME_TO_DIE SECOND

/** struct pidfd_info, as Linux 6.15 has it. */
struct exit_info {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};
#define GET_EXIT_INFO _IOWR(0xff, 11, struct exit_info)
#define INFO_HAS_EXIT (1u << 3)

struct member {
	pid_t pid;
	uint64_t resident;
};
DEFINE_VEC(member_vec, struct member);

struct oom_witness {
	const struct process *process;
	int handle; // a pidfd
	struct cgroup_meter *meter;
	struct cgroup_counters group;
	struct buffer text;
	bool is_frugal;

	// As of when it was last seen alive:
	struct oom_evidence evidence;
	int64_t group_kills; // -1 if unknown
	uint64_t machine_kills, surveyed_usage;
	bool has_limit;
	struct member_vec members;
	int64_t surveyed_at;

	int64_t ended_at; // or 0
};

enum oom_verdict oom_judge(const struct oom_evidence *evidence, const char **doubt)
{
	*doubt = "";
	bool is_sigkill = evidence->exit_code == 128 + SIGKILL;
	if (evidence->kills <= evidence->rivals || (!is_sigkill && evidence->exit_code >= 0))
		return OOM_NO;
	// The kernel kills the largest.
	bool was_largest = evidence->resident >= evidence->limit / 2;
	if (!evidence->is_own) {
		if (!was_largest && evidence->used < evidence->limit / 2)
			return OOM_NO;
		*doubt = "the kernel killed a process on the machine just then, but its cgroup could not be read";
		return OOM_PROBABLY;
	}
	if (was_largest || evidence->used >= evidence->limit / 5 * 4)
		return OOM_YES;
	*doubt = "the kernel killed a process in its cgroup just then, but it was far from the limit a moment before";
	return OOM_PROBABLY;
}

static uint64_t resident_of(pid_t pid)
{
	AUTO(drop_memory) char *path = xasprintf("/proc/%d/statm", pid);
	return statm_resident_bytes(AT_FDCWD, path);
}

static uint64_t read_machine_kills(struct oom_witness *witness)
{
	if (error_discard(file_read_all("/proc/vmstat", &witness->text)))
		return witness->machine_kills;
	return keyed_number(buffer_text(&witness->text), "oom_kill ");
}

static void list_members(struct oom_witness *witness)
{
	AUTO(u32_vec_deinit) struct u32_vec pids = { 0 };
	cgroup_read_pids(witness->group.folder, "cgroup.procs", &pids);
	witness->members.count = 0;
	// Those that were started last are the likeliest to be new.
	for (size_t i = pids.count; i-- > 0 && witness->members.count < MOST_MEMBERS;) {
		pid_t pid = (pid_t)pids.items[i];
		if (pid != witness->process->pid)
			member_vec_push(&witness->members, (struct member){ pid, resident_of(pid) });
	}
}

/** The costlier readings. They count only if the process outlives them. */
static void survey(struct oom_witness *witness)
{
	uint64_t machine_kills = read_machine_kills(witness);
	struct cgroup_usage usage = cgroup_meter_read(witness->meter);
	if (process_has_exited(witness->process))
		return;
	if (cgroup_counters_follow(&witness->group, witness->meter))
		witness->group_kills = cgroup_counters_kills(&witness->group);
	witness->machine_kills = machine_kills;
	witness->has_limit = usage.limit;
	witness->evidence.limit = usage.limit ?: machine_memory();
	witness->evidence.used = usage.limit ? usage.bytes : 0;
	witness->surveyed_usage = cgroup_counters_usage(&witness->group);
	witness->surveyed_at = clock_now();
	if (usage.limit)
		list_members(witness);
}

struct oom_witness *oom_witness_create(const struct process *process)
{
	struct oom_witness *witness = xcalloc(1, sizeof(*witness));
	*witness = (struct oom_witness){
		.process = process,
		.handle = (int)syscall(SYS_pidfd_open, process->pid, 0),
		.meter = cgroup_meter_create(process),
		.group = CGROUP_COUNTERS_NONE,
		.evidence.exit_code = -1,
		.group_kills = -1,
	};
	oom_witness_poll(witness);
	return witness;
}

void oom_witness_destroy(struct oom_witness *witness)
{
	if (!witness)
		return;
	drop_fd(&witness->handle);
	cgroup_meter_destroy(witness->meter);
	cgroup_counters_deinit(&witness->group);
	buffer_deinit(&witness->text);
	member_vec_deinit(&witness->members);
	free(witness);
}

/** The kernel counts a kill just before it sends the signal, and a process may take a while to act on that. */
static bool is_doomed(struct oom_witness *witness)
{
	clock_sleep(MILLISECOND);
	if (error_discard(process_read_file(witness->process, "status", &witness->text)))
		return true;
	const char *pending = keyed_text(buffer_text(&witness->text), "ShdPnd:");
	return pending && strtoull(pending, NULL, 16) & 1u << (SIGKILL - 1);
}

static void note_end(struct oom_witness *witness)
{
	struct oom_evidence *evidence = &witness->evidence;
	witness->ended_at = clock_now();
	int64_t kills = cgroup_counters_kills(&witness->group);
	evidence->is_own = kills >= 0 && witness->group_kills >= 0;
	if (evidence->is_own)
		evidence->kills = (uint64_t)(kills - witness->group_kills);
	else if (witness->surveyed_at)
		evidence->kills = read_machine_kills(witness) - witness->machine_kills;
	VEC_FOR_EACH (member, &witness->members)
		evidence->rivals += member->resident >= evidence->resident && !resident_of(member->pid);
	// A group that never came near its limit was not killed for it.
	uint64_t peak = cgroup_counters_peak(&witness->group);
	if (peak && peak < evidence->limit / 2 && cgroup_counters_limit(&witness->group) == evidence->limit)
		witness->has_limit = false;
}

void oom_witness_be_frugal(struct oom_witness *witness)
{
	witness->is_frugal = true;
}

bool oom_witness_is_calm(const struct oom_witness *witness)
{
	const struct oom_evidence *evidence = &witness->evidence;
	return witness->is_frugal && MAX(evidence->used, evidence->resident) < evidence->limit / 2;
}

static bool is_survey_due(struct oom_witness *witness)
{
	// The machine's count of kills says something of one process only over a short time.
	bool can_wait = oom_witness_is_calm(witness) && witness->group_kills >= 0;
	if (!witness->surveyed_at ||
	    clock_now() - witness->surveyed_at >= (can_wait ? CALM_SURVEY_INTERVAL : SURVEY_INTERVAL))
		return true;
	int64_t change = (int64_t)(cgroup_counters_usage(&witness->group) - witness->surveyed_usage);
	return witness->has_limit && (uint64_t)llabs(change) >= witness->evidence.limit / SURVEYS_IN_LIMIT;
}

bool oom_witness_poll(struct oom_witness *witness)
{
	if (witness->ended_at)
		return true;
	int64_t kills = cgroup_counters_kills(&witness->group);
	uint64_t resident = statm_resident_bytes(witness->process->folder, "statm");
	bool has_risen = kills != witness->group_kills;
	if (!resident || (has_risen && is_doomed(witness))) {
		note_end(witness);
		return true;
	}
	witness->group_kills = kills;
	witness->evidence.resident = resident;
	if (has_risen || is_survey_due(witness))
		survey(witness);
	return false;
}

int oom_witness_alarm(const struct oom_witness *witness)
{
	return witness->ended_at ? -1 : witness->handle;
}

/** /proc has it until the parent has waited, and the pidfd from then on. -1 if neither does. */
static int read_exit_code(const struct oom_witness *witness)
{
	struct exit_info info = { .mask = INFO_HAS_EXIT };
	int64_t status = -1;
	// The first thread is a zombie as soon as it has exited itself.
	if (process_state(witness->process->folder, "stat") == 'Z' &&
	    process_stat_number(witness->process, STAT_THREADS) == 1)
		status = process_stat_number(witness->process, STAT_EXIT_CODE);
	if (status < 0 && ioctl(witness->handle, GET_EXIT_INFO, &info) == 0 && info.mask & INFO_HAS_EXIT)
		status = info.status;
	if (status < 0)
		return -1;
	return WIFSIGNALED(status) ? 128 + WTERMSIG((int)status) : WEXITSTATUS((int)status);
}

struct process_end oom_witness_conclude(struct oom_witness *witness, int exit_code)
{
	for (int64_t deadline = clock_now() + TIME_TO_DIE; exit_code < 0; clock_sleep(5 * MILLISECOND)) {
		bool has_ended = oom_witness_poll(witness);
		char state = process_state(witness->process->folder, "stat");
		exit_code = has_ended ? read_exit_code(witness) : -1;
		if (!state || clock_now() >= deadline)
			break;
	}
	oom_witness_poll(witness);
	witness->evidence.exit_code = exit_code;
	struct process_end end = { witness->ended_at ?: clock_now(), exit_code, witness->evidence.resident,
				   .limit = witness->has_limit ? witness->evidence.limit : 0 };
	end.oom = oom_judge(&witness->evidence, &end.doubt);
	return end;
}
