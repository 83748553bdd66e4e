// Writes what is new into the ring. Only the agent's thread comes here.
#include "agent/ledger.h"
#include "agent/mappings.h"
#include "agent/runtime.h"
#include "agent/tables.h"

#define MOST_SILENT_MILLISECONDS 5000
#define MOST_MESSAGE_SIZE (AGENT_RING_SIZE / 8)
#define FRAMES_PER_MESSAGE 256

static struct progress {
	uint32_t frames, nodes, sites; // sent so far
	uint32_t heartbeat;
	unsigned silent_milliseconds;
} progress;

void report_begin(void)
{
	progress = (struct progress){ 0 };
}

bool report_recorder_lives(unsigned milliseconds)
{
	uint32_t heartbeat = shared->heartbeat;
	progress.silent_milliseconds =
		heartbeat == progress.heartbeat ? progress.silent_milliseconds + milliseconds : 0;
	progress.heartbeat = heartbeat;
	return progress.silent_milliseconds < MOST_SILENT_MILLISECONDS;
}

static void copy_to_ring(uint32_t position, const void *bytes, size_t size)
{
	size_t offset = position % AGENT_RING_SIZE, first = MIN(size, AGENT_RING_SIZE - offset);
	memcpy(shared->ring + offset, bytes, first);
	memcpy(shared->ring, (const char *)bytes + first, size - first);
}

static bool send(enum agent_message_kind kind, const void *records, uint32_t count, size_t record_size)
{
	for (uint32_t sent = 0; sent < count;) {
		const struct agent_message header = { kind,
						      (uint32_t)MIN(count - sent, MOST_MESSAGE_SIZE / record_size) };
		uint32_t size = (uint32_t)(sizeof(header) + header.count * record_size), written = shared->written;
		while (written - shared->read > AGENT_RING_SIZE - size) {
			futex_wake(&shared->written);
			sleep_a_millisecond();
			if (!report_recorder_lives(1))
				return false;
		}
		copy_to_ring(written, &header, sizeof(header));
		copy_to_ring(written + sizeof(header), (const char *)records + sent * record_size,
			     size - sizeof(header));
		shared->written = written + size;
		sent += header.count;
	}
	return true;
}

static bool send_frames(uint32_t end)
{
	struct agent_frame frames[FRAMES_PER_MESSAGE];
	while (progress.frames < end) {
		uint32_t count = 0;
		for (; count < FRAMES_PER_MESSAGE && progress.frames < end; count++) {
			struct known_frame *frame = frame_at(progress.frames++);
			struct unwind_rule rule = LOAD(frame->rule);
			frames[count] = (struct agent_frame){ frame->address, (rule.flags & RULE_NATIVE) != 0 };
		}
		if (!send(AGENT_FRAMES, frames, count, sizeof(*frames)))
			return false;
	}
	return true;
}

static bool send_items(enum agent_message_kind kind, const struct table *table, uint32_t *sent, uint32_t end)
{
	uint32_t first = *sent;
	*sent = end;
	return send(kind, (const char *)table->items + (size_t)first * table->item_size, end - first, table->item_size);
}

static bool send_mappings(uint32_t left)
{
	for (uint32_t count; (count = left); left -= count) {
		const struct agent_mapping *calls = mappings_peek(&count);
		if (!send(AGENT_MAPPINGS, calls, count, sizeof(*calls)))
			return false;
		mappings_remove(count);
	}
	return true;
}

bool report_send(uint32_t extra_facts)
{
	uint32_t bell = shared->bell, change_count;
	runtime_settle();
	// In this order, so that each refers only to what is sent with it or before.
	const struct agent_change *changes = ledgers_collect(&change_count);
	uint32_t mapping_count = mappings_waiting();
	uint32_t sites = tables.sites.count;
	uint32_t nodes = tables.nodes.count;
	uint32_t frames = tables.frames.count;
	const struct agent_report report = {
		.facts = tally.facts | extra_facts,
		.bell = bell,
		.code_generation = tally.code_generation,
		.refusal = tally.refusal,
		.managed_interval = tally.managed_interval,
		.malloc_interval = tally.malloc_interval,
		.shortened_stacks = tally.shortened_stacks,
		.dropped = { tally.dropped[AGENT_MANAGED], tally.dropped[AGENT_MALLOC], tally.dropped[AGENT_MMAP] },
		.checked_stacks = tally.checked_stacks,
		.faulty_stacks = tally.faulty_stacks,
	};
	bool is_sent = send_frames(frames) && send_items(AGENT_NODES, &tables.nodes, &progress.nodes, nodes) &&
		       send_items(AGENT_SITES, &tables.sites, &progress.sites, sites) &&
		       send(AGENT_CHANGES, changes, change_count, sizeof(*changes)) && send_mappings(mapping_count) &&
		       send(AGENT_REPORT, &report, 1, sizeof(report));
	futex_wake(&shared->written);
	return is_sent;
}
