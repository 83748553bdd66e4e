#include "agent/walker.h"

#include "agent/tables.h"

#define LARGEST_STACK ((uintptr_t)1 << 30)
#define FOREIGN_STACK_SPAN (16 * PAGE)
#define RECENT_FRAMES 256
#define TRAIL_FRAMES 48
#define SHORT_STACK 12
#define MOST_FAILED_LESSONS 8
#define LONGEST_CALL_SEQUENCE 64
#define WALKS_PER_CHECK 64
#define EXACT_WALKS_PER_CHECK 2048
#define BORROW_ROUNDS 1000
#define MOST_STALLED_MILLISECONDS 1000

struct step {
	uintptr_t address;
	uint32_t depth;  // bytes from the stack's top down to where the address lies
	uint32_t number; // of the frame in `fresh`, and of the node in `last`
};

/** What the tables said of an address. One load finds it, where they take three in a row. */
struct recent_frame {
	uintptr_t address;
	struct unwind_rule rule;
	uint32_t number; // with AGENT_FRAME_UNLISTED
	bool is_managed;
};

struct walker {
	uintptr_t thread;
	uintptr_t top, readable_from; // of that thread's own stack
	bool was_elsewhere;           // the last walk was not on that stack
	uint32_t generation, walks;   // of code and of rules, when `recent` and `last` were begun
	unsigned last_count;
	uint32_t last_root;

	// Between samples all this leaves the processor's caches. Unlike `recent`, the frames of the walk before,
	// innermost first, can be fetched all at once.
	struct recent_frame trail[TRAIL_FRAMES];
	// The stack before, outermost first. Most of the next one is the same, and needs no look-ups.
	struct step last[MOST_FRAMES];
	struct step fresh[MOST_FRAMES]; // innermost first
	struct recent_frame recent[RECENT_FRAMES];
	struct listed_frame listed[MOST_FRAMES];
};

struct walk {
	struct walker *walker;
	struct registers start;
	uintptr_t top;
	bool is_managed;   // the runtime is allocating, so its own frames are of no interest, and it can be asked
	bool can_ask;      // settled at the first managed frame
	bool wants_lesson; // stopped at a frame of which too little is known
	bool has_asked;
	unsigned listed_count;
	unsigned fresh_count, kept_count; // the stack is that many of `fresh`, called by that many of `last`
	uint32_t root;
};

static struct {
	_Alignas(64) _Atomic bool is_lent;
	_Atomic uint32_t returns;
} loans[WALKER_COUNT];
static struct walker *walkers;
static uintptr_t main_stack_top;
static _Atomic uint32_t corrections; // of rules that may be among the recent frames

bool walkers_begin(void)
{
	main_stack_top = getauxval(AT_RANDOM) & ~(WORD - 1);
	walkers = pages_create(WALKER_COUNT * sizeof(*walkers));
	return walkers;
}

void walkers_await_return(void)
{
	for (unsigned i = 0; i < WALKER_COUNT; i++)
		while (loans[i].is_lent)
			sleep_a_millisecond();
}

void walkers_end(void)
{
	pages_destroy(walkers, WALKER_COUNT * sizeof(*walkers));
	walkers = NULL;
}

/** The number of a walker that is now lent, or WALKER_COUNT. */
ALWAYS_INLINE unsigned take_loan(void)
{
	unsigned first = hash_to_bits(thread_pointer(), 16);
	for (unsigned i = 0; i < WALKER_COUNT; i++) {
		unsigned number = (first + i) % WALKER_COUNT;
		if (!LOAD(loans[number].is_lent) && !atomic_exchange(&loans[number].is_lent, true))
			return number;
	}
	return WALKER_COUNT;
}

/** An exact count waits for as long as walkers come back. If none does, their threads may be waiting for this one. */
static unsigned await_loan(const _Atomic bool *is_on)
{
	unsigned number = WALKER_COUNT;
	for (unsigned round = 0; number == WALKER_COUNT && round < (session.exact ? 1 : BORROW_ROUNDS); round++) {
		SYSTEM_CALL(SYS_sched_yield);
		number = take_loan();
	}
	uint32_t before = 0;
	for (unsigned stalled = 0;
	     number == WALKER_COUNT && session.exact && *is_on && stalled < MOST_STALLED_MILLISECONDS;) {
		uint32_t returns = 0;
		for (unsigned i = 0; i < WALKER_COUNT; i++)
			returns += LOAD(loans[i].returns);
		stalled = returns == before ? stalled + 1 : 0;
		before = returns;
		sleep_a_millisecond();
		number = take_loan();
	}
	return number;
}

struct walker *walker_borrow(const _Atomic bool *is_on, enum agent_account account)
{
	unsigned number = take_loan();
	if (UNLIKELY(number == WALKER_COUNT))
		number = await_loan(is_on);
	if (UNLIKELY(number == WALKER_COUNT)) {
		tally.dropped[account]++;
		return NULL;
	}
	if (*is_on)
		return &walkers[number];
	STORE(loans[number].is_lent, false);
	return NULL;
}

unsigned walker_number(const struct walker *walker)
{
	return (unsigned)(walker - walkers);
}

void walker_return(struct walker *walker)
{
	unsigned number = walker_number(walker);
	STORE(loans[number].returns, LOAD(loans[number].returns) + 1);
	STORE(loans[number].is_lent, false);
}

/** How far up from @stack_pointer memory can be read. The C library is not asked: it would lock and allocate. */
static uintptr_t find_top(struct walker *walker, uintptr_t stack_pointer)
{
	uintptr_t thread = thread_pointer();
	uintptr_t top = thread - stack_pointer < LARGEST_STACK ? thread : main_stack_top;
	if (UNLIKELY(walker->thread != thread || walker->top != top)) {
		walker->thread = thread;
		walker->top = top;
		walker->readable_from = top & ~(PAGE - 1);
		walker->last_count = 0;
	}
	if (UNLIKELY(walker->was_elsewhere)) {
		walker->was_elsewhere = false;
		walker->last_count = 0;
	}
	while (UNLIKELY(stack_pointer < walker->readable_from) && top - stack_pointer < LARGEST_STACK &&
	       is_readable(walker->readable_from - PAGE))
		walker->readable_from -= PAGE;
	if (LIKELY(stack_pointer >= walker->readable_from && stack_pointer < top))
		return top;

	// A signal's stack, or a coroutine's.
	walker->last_count = 0;
	walker->was_elsewhere = true;
	for (top = stack_pointer & ~(PAGE - 1); top < stack_pointer + FOREIGN_STACK_SPAN && is_readable(top);)
		top += PAGE;
	return top;
}

/** For a method that is in a P/Invoke, the runtime may list an address a little before the one that it returns to. */
static bool is_same_frame(const struct listed_frame *listed, uintptr_t address, uintptr_t return_slot)
{
	return listed->address == address ||
	       (can_begin_at(listed->stack_pointer, return_slot) && address - listed->address < LONGEST_CALL_SEQUENCE);
}

/** Works out a managed frame's rule from where the runtime says the next frame is. */
static struct unwind_rule take_lesson(const struct walk *walk, const struct registers *at, struct unwind_rule rule)
{
	const struct listed_frame *next = walk->walker->listed, *end = next + walk->listed_count;
	bool is_listed = false;
	for (; next < end && next->stack_pointer <= lesson_floor(at); next++)
		is_listed |= is_same_frame(next, at->address, return_slot_of(at));
	if (next == end || next->stack_pointer > walk->top || next->stack_pointer % WORD ||
	    !rule_learn(&rule, at, next)) {
		if (rule.flags & RULE_GUESSED && ++rule.failed_lessons == MOST_FAILED_LESSONS)
			rule.flags &= ~RULE_GUESSED;
		return rule;
	}
	rule.flags = (rule.flags & (RULE_FROM_STACK_POINTER | RULE_SIZE_UNKNOWN)) | (is_listed ? 0 : RULE_UNLISTED);
	return rule;
}

ALWAYS_INLINE uint32_t depth_of(const struct registers *at, uintptr_t top)
{
	return (uint32_t)(top - return_slot_of(at));
}

/** How many frames of the last stack are still there, up to and with the one at @at; or 0. *@candidates only falls. */
ALWAYS_INLINE unsigned count_unchanged(const struct walk *walk, const struct registers *at, unsigned *candidates)
{
	const struct step *last = walk->walker->last;
	uint32_t depth = depth_of(at, walk->top);
	while (*candidates && last[*candidates - 1].depth > depth)
		--*candidates;
	if (!*candidates || last[*candidates - 1].depth != depth || last[*candidates - 1].address != at->address)
		return 0;
	unsigned count = *candidates, same = 0;
	while (same < count && return_address_in(walk->top - last[same].depth) == last[same].address)
		same++;
	*candidates = same;
	return same == count ? count : 0;
}

static struct recent_frame look_up(struct walk *walk, const struct registers *at)
{
	uint32_t number = tables_frame(at->address);
	struct unwind_rule rule = LOAD(frame_at(number)->rule), before = rule;
	bool is_managed = number != FRAME_UNKNOWN && !(rule.flags & RULE_NATIVE);
	if (walk->has_asked && is_managed) {
		rule = take_lesson(walk, at, rule);
		STORE(frame_at(number)->rule, rule);
		corrections +=
			!(before.flags & RULE_GUESSED) && (rule.flags != before.flags || rule.offset != before.offset);
	}
	bool is_sure = number != FRAME_UNKNOWN && !(rule.flags & RULE_GUESSED);
	return (struct recent_frame){ is_sure ? at->address : 0, rule,
				      number | (rule.flags & RULE_UNLISTED ? AGENT_FRAME_UNLISTED : 0), is_managed };
}

ALWAYS_INLINE const struct recent_frame *recall(struct walk *walk, struct registers at, bool after_managed)
{
	struct recent_frame *frame = &walk->walker->recent[(at.address ^ at.address >> 8) % RECENT_FRAMES];
	if (UNLIKELY(frame->address != at.address || walk->has_asked)) {
		const struct registers copy = at; // so that the caller's can stay in registers
		*frame = look_up(walk, &copy);
		walk->wants_lesson |=
			frame->rule.flags & RULE_GUESSED || (frame->number == FRAME_UNKNOWN && after_managed);
	}
	return frame;
}

/** With @may_guess it stops where the stack looks like the last one. A stale return address can fool that, rarely. */
static void unwind(struct walk *walk, bool may_guess)
{
	struct walker *walker = walk->walker;
	struct registers at = walk->start;
	const uintptr_t top = walk->top;
	unsigned candidates = may_guess ? walker->last_count : 0, count = 0;
	bool above_managed = false, after_managed = false;
	walk->kept_count = 0;
	walk->root = AGENT_NODE_TRUNCATED;
	walk->wants_lesson = false;
	struct recent_frame *trail = walker->trail, *trail_end = trail + (session.exact ? 0 : TRAIL_FRAMES);
	while (count < MOST_FRAMES && at.address) {
		if (trail < trail_end && (trail->address != at.address || walk->has_asked))
			*trail = *recall(walk, at, after_managed);
		const struct recent_frame *frame = trail < trail_end ? trail++ : recall(walk, at, after_managed);
		after_managed = frame->is_managed;
		above_managed |= frame->is_managed;
		if (above_managed || !walk->is_managed) {
			// The runtime may hold its own locks when it calls malloc(), and so may what a signal
			// interrupted.
			if (!above_managed && (frame->rule.flags & RULE_RUNTIME || frame->number == FRAME_UNKNOWN))
				walk->can_ask = false;
			// Not before it is settled whether the runtime can be asked.
			unsigned unchanged =
				above_managed || !walk->can_ask ? count_unchanged(walk, &at, &candidates) : 0;
			if (unchanged && unchanged + count <= MOST_FRAMES) {
				walk->kept_count = unchanged;
				walk->root = walker->last_root;
				break;
			}
			walker->fresh[count++] = (struct step){ at.address, depth_of(&at, top), frame->number };
		}
		if (UNLIKELY(is_outermost(&at, frame->rule))) {
			walk->root = AGENT_NODE_ROOT;
			break;
		}
		if (!step_out(&at, frame->rule, top))
			break;
	}
	walk->can_ask &= above_managed;
	walk->fresh_count = count;
}

/** Whether the stack has every managed frame that the runtime lists. */
static bool agrees_with_runtime(const struct walk *walk)
{
	const struct walker *walker = walk->walker;
	unsigned count = walk->fresh_count + walk->kept_count, found = 0;
	for (const struct listed_frame *frame = walker->listed; frame < walker->listed + walk->listed_count; frame++) {
		for (bool matches = !frame->is_managed; !matches; found++) {
			if (found == count)
				return count == MOST_FRAMES;
			const struct step *step =
				found < walk->fresh_count ? &walker->fresh[found] : &walker->last[count - 1 - found];
			matches = is_same_frame(frame, step->address, walk->top - step->depth);
		}
	}
	return true;
}

static void ask_runtime(struct walk *walk)
{
	walk->listed_count = runtime_list_frames(walk->walker->listed);
	if (!walk->wants_lesson) {
		if (!walk->listed_count)
			return;
		tally.checked_stacks++;
		if (agrees_with_runtime(walk))
			return;
		tally.faulty_stacks++;
	}
	walk->has_asked = true;
	unwind(walk, false);
}

/** Moves the fresh frames to the last stack, as nodes. */
static uint32_t find_node(const struct walk *walk)
{
	struct walker *walker = walk->walker;
	unsigned count = walk->kept_count, known = walk->root == walker->last_root ? walker->last_count : 0;
	uint32_t node = count ? walker->last[count - 1].number : walk->root;
	walker->last_root = walk->root;
	for (unsigned i = walk->fresh_count; i--; count++) {
		struct step step = walker->fresh[i];
		if (count < known && walker->last[count].address == step.address && !walk->has_asked) {
			node = walker->last[count].number;
		} else {
			known = 0;
			node = tables_node(node, step.number, false);
		}
		if (UNLIKELY(node == TABLE_FULL))
			break;
		walker->last[count] = (struct step){ step.address, step.depth, node };
	}
	walker->last_count = count;
	return node;
}

/** When the tables are nearly full, the innermost frames still tell a new leak from the rest. */
static uint32_t find_short_site(struct walk *walk, enum agent_account account, uint64_t type)
{
	tally.shortened_stacks++;
	unwind(walk, false);
	uint32_t node = AGENT_NODE_TRUNCATED;
	for (unsigned i = MIN(walk->fresh_count, SHORT_STACK); i-- && node != TABLE_FULL;)
		node = tables_node(node, walk->walker->fresh[i].number, true);
	uint32_t site = node == TABLE_FULL ? TABLE_FULL : tables_site(account, node, type, true);
	return site == TABLE_FULL ? account : site;
}

uint32_t walker_find_site(struct walker *walker, const void *hook_frame, enum agent_account account, uint64_t type)
{
	struct walk walk = { .walker = walker,
			     .start = caller_of(hook_frame),
			     .is_managed = account == AGENT_MANAGED,
			     .can_ask = LOAD(switches.managed) };
	walk.top = find_top(walker, walk.start.stack_pointer);
	uint32_t generation = LOAD(tally.code_generation) + LOAD(corrections);
	if (UNLIKELY(walker->generation != generation)) {
		walker->generation = generation;
		walker->last_count = 0;
		memset(walker->recent, 0, sizeof(walker->recent));
		memset(walker->trail, 0, sizeof(walker->trail));
	}
	unwind(&walk, session.exact);
	bool is_due = !(++walker->walks & ((session.exact ? EXACT_WALKS_PER_CHECK : WALKS_PER_CHECK) - 1));
	if (UNLIKELY(walk.can_ask && (walk.wants_lesson || is_due)))
		ask_runtime(&walk);
	uint32_t node = find_node(&walk);
	uint32_t site = node == TABLE_FULL ? TABLE_FULL : tables_site(account, node, type, false);
	// A stack with a guess in it is not one to repeat.
	if (UNLIKELY(walk.wants_lesson))
		walker->last_count = 0;
	return LIKELY(site != TABLE_FULL) ? site : find_short_site(&walk, account, type);
}
