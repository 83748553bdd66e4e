// The numbers are those of corprof.idl and ClrEtwAll.man in dotnet/runtime.
#include "agent/runtime.h"

#include <uchar.h>

#include "agent/ledger.h"
#include "agent/sampling.h"
#include "agent/walker.h"

enum info_method {
	QUERY_INTERFACE = 0,
	DO_STACK_SNAPSHOT = 36,
	GET_RUNTIME_INFORMATION = 67,
	SET_EVENT_MASK_2 = 82,
	SET_ENVIRONMENT_VARIABLE = 100,
	START_SESSION = 101,
	STOP_SESSION = 103,
	GET_PROVIDER_INFO = 105,
	CREATE_HANDLE = 108,
	DESTROY_HANDLE = 109,
};

#define MONITOR_MODULE_LOADS 0x4u
#define MONITOR_OBJECT_ALLOCATED 0x100u
#define ENABLE_OBJECT_ALLOCATED 0x800000u
#define ENABLE_STACK_SNAPSHOT 0x10000000u
#define HIGH_DYNAMIC_FUNCTION_UNLOADS 0x4u
#define HIGH_BASIC_GC 0x10u
#define HIGH_EVENT_PIPE 0x80u
#define SNAPSHOT_WITH_REGISTERS 1
#define HANDLE_WEAK 1
#define S_FALSE 1
#define E_OUTOFMEMORY 0x8007000eu

#define PROVIDER u"Microsoft-Windows-DotNETRuntime"
#define KEYWORD_GC 0x1u
#define KEYWORD_SURVIVAL 0x400000u
#define KEYWORD_ALLOCATION_SAMPLING 0x80000000000u
#define LEVEL_INFORMATIONAL 4
#define LEVEL_VERBOSE 5
#define EVENT_ALLOCATION_TICK 10
#define EVENT_ALLOCATION_SAMPLED 303
#define SAMPLE_INTERVAL ((uint64_t)100 * 1024)
#define FIRST_UNBIASED_MAJOR 10
#define SMALLEST_OBJECT (3 * WORD)
#define MOST_COUNT ((1 << 24) - 1)
#define LONGEST_VARIABLE 1024

// All arguments are integers, so one type of function serves every method.
typedef hresult method(void *self, ...);
#define CALL(object, number, ...) (*(method ***)(object))[number](object, __VA_ARGS__)

static void *info;
static _Atomic bool is_connected;
static uint16_t major;
static bool has_handles;
static bool uses_handles, uses_ranges; // to follow objects
static uint64_t event_session;
static _Atomic uintptr_t runtime_provider;

bool runtime_connect(void *unknown)
{
	static const char info_13[] = "\xe2\x7e\x6c\x6e\x01\x07\xc2\x4e\x9d\x29\x2e\x87\x33\xb6\x69\x34";
	static const char info_12[] = "\xcd\x4c\xb2\x27\xb1\x1c\xc5\x47\x96\xee\x98\x19\x0d\xc3\x09\x59";
	has_handles = CALL(unknown, QUERY_INTERFACE, info_13, &info) == 0;
	if (!has_handles && CALL(unknown, QUERY_INTERFACE, info_12, &info) != 0)
		return false;
	CALL(info, GET_RUNTIME_INFORMATION, NULL, NULL, &major, NULL, NULL, NULL, 0L, NULL, NULL);
	is_connected = true;
	return true;
}

bool runtime_is_connected(void)
{
	return is_connected;
}

void runtime_disconnect(void)
{
	is_connected = false;
}

bool runtime_has_shut_down(void)
{
	return info && !is_connected;
}

static hresult start_events(void)
{
	struct {
		const char16_t *name;
		uint64_t keywords;
		uint32_t level;
		const char16_t *filter;
	} provider = { PROVIDER, uses_ranges ? KEYWORD_GC | KEYWORD_SURVIVAL : 0, LEVEL_INFORMATIONAL, NULL };
	if (!session.exact && major >= FIRST_UNBIASED_MAJOR) {
		provider.keywords |= KEYWORD_ALLOCATION_SAMPLING;
	} else if (!session.exact) {
		provider.keywords |= KEYWORD_GC;
		provider.level = LEVEL_VERBOSE;
	}
	return CALL(info, START_SESSION, 1L, &provider, 0L, &event_session);
}

/** A runtime that chose its slow allocator at the start refuses a mask that says otherwise. */
static hresult set_event_mask(unsigned long low, unsigned long high)
{
	hresult result = CALL(info, SET_EVENT_MASK_2, low, high);
	return result && CALL(info, SET_EVENT_MASK_2, low | ENABLE_OBJECT_ALLOCATED, high) ? result : 0;
}

void runtime_begin(void)
{
	uses_handles = has_handles && !session.exact;
	// Ranges lengthen each GC, and add a pause to a background one. That is not done to a process that was running.
	uses_ranges = !uses_handles && session.from_start;
	if (uses_ranges)
		survivors_begin();
	hresult result = !uses_handles || samples_begin() ? 0 : (hresult)E_OUTOFMEMORY;
	unsigned long low = ENABLE_STACK_SNAPSHOT | MONITOR_MODULE_LOADS;
	unsigned long high = HIGH_EVENT_PIPE | HIGH_DYNAMIC_FUNCTION_UNLOADS | (uses_handles ? HIGH_BASIC_GC : 0);
	if (session.exact)
		low |= ENABLE_OBJECT_ALLOCATED | MONITOR_OBJECT_ALLOCATED;
	switches.managed = result == 0;
	result = result ? result : set_event_mask(low, high);
	result = result ? result : start_events();
	if (result) {
		tally.refusal = (uint32_t)result;
		runtime_silence();
		return;
	}
	tally.managed_interval = session.exact ? 0 : SAMPLE_INTERVAL;
	tally.facts |= AGENT_SEES_MANAGED | (uses_handles || uses_ranges ? AGENT_SEES_LIFETIMES : 0) |
		       (!session.exact && major < FIRST_UNBIASED_MAJOR ? AGENT_IS_BIASED : 0);
}

void runtime_silence(void)
{
	switches.managed = false;
	if (!is_connected)
		return;
	if (event_session)
		CALL(info, STOP_SESSION, event_session);
	event_session = 0;
	set_event_mask(0, 0);
}

void runtime_end(void)
{
	samples_end();
	survivors_end();
}

void runtime_settle(void)
{
	if (switches.managed && uses_handles)
		samples_sweep(false);
	else if (switches.managed && uses_ranges)
		survivors_settle();
}

static bool widen(const char *text, char16_t wide[LONGEST_VARIABLE])
{
	for (size_t i = 0; i < LONGEST_VARIABLE && (uint8_t)text[i] < 0x80; i++)
		if (!(wide[i] = (char16_t)text[i]))
			return true;
	return false;
}

void runtime_set_variable(const char *name, const char *value)
{
	char16_t wide_name[LONGEST_VARIABLE], wide_value[LONGEST_VARIABLE];
	if (widen(name, wide_name) && widen(value ? value : "", wide_value))
		CALL(info, SET_ENVIRONMENT_VARIABLE, wide_name, value ? wide_value : NULL);
}

struct listing {
	struct listed_frame *frames;
	unsigned count;
};

static hresult list_frame(uintptr_t function, uintptr_t address, uintptr_t frame_info, uint32_t context_size,
			  const uint8_t *context, struct listing *listing)
{
	(void)frame_info;
	uintptr_t stack_pointer = payload_number(context, context_size, CONTEXT_STACK_POINTER_AT, sizeof(uintptr_t));
	listing->frames[listing->count++] =
		(struct listed_frame){ code_address(address), function != 0, stack_pointer };
	return listing->count < MOST_FRAMES ? 0 : S_FALSE;
}

unsigned runtime_list_frames(struct listed_frame frames[MOST_FRAMES])
{
	struct listing listing = { frames, 0 };
	if (!is_connected)
		return 0;
	hresult result =
		CALL(info, DO_STACK_SNAPSHOT, NULL, list_frame, (long)SNAPSHOT_WITH_REGISTERS, &listing, NULL, 0L);
	return result == 0 || listing.count == MOST_FRAMES ? listing.count : 0;
}

uintptr_t runtime_create_handle(uintptr_t object)
{
	uintptr_t handle = 0;
	return is_connected && CALL(info, CREATE_HANDLE, object, (long)HANDLE_WEAK, &handle) == 0 ? handle : 0;
}

void runtime_destroy_handle(uintptr_t handle)
{
	if (is_connected)
		CALL(info, DESTROY_HANDLE, handle);
}

static bool is_runtime_provider(uintptr_t provider)
{
	if (LIKELY(provider == LOAD(runtime_provider)))
		return true;
	char16_t name[2 * LENGTH(PROVIDER)] = { 0 };
	uint32_t length = 0;
	if (CALL(info, GET_PROVIDER_INFO, provider, LENGTH(name), &length, name) != 0 ||
	    memcmp(name, PROVIDER, sizeof(PROVIDER)) != 0)
		return false;
	runtime_provider = provider;
	return true;
}

/** The object is not yet initialised, so all that is known of it comes from the event. */
static void take_sample(struct walker *walker, uint32_t id, const uint8_t *payload, size_t size, const void *hook_frame)
{
	bool is_tick = id == EVENT_ALLOCATION_TICK;
	size_t at = is_tick ? 18 : 6;
	uint64_t type = payload_number(payload, size, at, WORD);
	for (at += WORD; payload_number(payload, size, at, 2);) // the type's name
		at += 2;
	at += is_tick ? 6 : 2;
	uintptr_t object = payload_number(payload, size, at, WORD);
	uint64_t object_size = payload_number(payload, size, at + WORD, 8);
	if (!object || object_size < SMALLEST_OBJECT) {
		tally.dropped[AGENT_MANAGED]++;
		return;
	}
	struct agent_amount weight = sampling_weight(object_size, SAMPLE_INTERVAL);
	if (is_tick) {
		// A tick stands for all bytes since the one before.
		uint64_t bytes = payload_number(payload, size, 10, 8);
		weight = (struct agent_amount){ (int64_t)bytes,
						(int64_t)MIN(bytes * AGENT_COUNT_ONE / object_size, MOST_COUNT) };
	}
	uint32_t site = walker_find_site(walker, hook_frame, AGENT_MANAGED, type);
	if (uses_handles) {
		samples_add(object, site, weight);
	} else if (uses_ranges) {
		survivors_add(walker_number(walker), object, site, weight);
	} else if (lock_take(&managed_ledger.lock)) {
		ledger_allocate(&managed_ledger, site, weight, false);
		lock_release(&managed_ledger.lock);
	}
}

void runtime_take_event(uintptr_t provider, uint32_t id, const uint8_t *payload, size_t size, const void *hook_frame)
{
	bool is_sample = id == (major < FIRST_UNBIASED_MAJOR ? EVENT_ALLOCATION_TICK : EVENT_ALLOCATION_SAMPLED);
	if (!LOAD(switches.managed) || (!uses_ranges && !is_sample) || !is_runtime_provider(provider))
		return;
	struct walker *walker = walker_borrow(&switches.managed, AGENT_MANAGED);
	if (!walker)
		return;
	if (!is_sample)
		survivors_take_event(id, payload, size);
	else if (!session.exact)
		take_sample(walker, id, payload, size, hook_frame);
	walker_return(walker);
}

/** A method table begins with the size of an element, if its top bit is set, and then the size of the rest. */
static uint64_t size_of(uintptr_t object)
{
	const uint32_t *table = *(const uint32_t *const *)object;
	uint64_t length = table[0] >> 31 ? *(const uint32_t *)(object + WORD) : 0;
	return (table[1] + length * (table[0] & 0xffff) + WORD - 1) & ~(uint64_t)(WORD - 1);
}

void runtime_take_allocation(uintptr_t object, uint64_t type, const void *hook_frame)
{
	struct walker *walker = LOAD(switches.managed) ? walker_borrow(&switches.managed, AGENT_MANAGED) : NULL;
	if (!walker)
		return;
	uint32_t site = walker_find_site(walker, hook_frame, AGENT_MANAGED, type);
	survivors_add(walker_number(walker), object, site,
		      (struct agent_amount){ (int64_t)size_of(object), AGENT_COUNT_ONE });
	walker_return(walker);
}

void runtime_take_gc_end(void)
{
	struct walker *walker = LOAD(switches.managed) ? walker_borrow(&switches.managed, AGENT_MANAGED) : NULL;
	if (!walker)
		return;
	if (uses_handles)
		samples_sweep(true);
	walker_return(walker);
}
