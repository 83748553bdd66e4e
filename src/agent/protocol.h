// What the agent and the recorder share: one sealed memfd, which the agent makes and a recorder opens through /proc.
//
// The agent adds up allocations by site in its own memory. Five times a second its thread sends what has changed
// through a ring. Only that thread ever waits for the recorder, and nothing is lost while it does. The agent stays in
// its process for good, so any change here needs a new AGENT_VERSION.
#pragma once

#include <stdint.h>

#define AGENT_VERSION "1"
#define AGENT_MEMFD_NAME "heapwhy-agent-" AGENT_VERSION
#define AGENT_CLSID "{9C4E5B0A-7D21-4F63-8A5E-68656170776F}"
#define AGENT_CLSID_BYTES "\x0a\x5b\x4e\x9c\x21\x7d\x63\x4f\x8a\x5e\x68\x65\x61\x70\x77\x6f"
#define AGENT_RING_SIZE (512 * 1024)

/**
 * For a launch: "FLAGS" or "FLAGS@SOCKET", with agent_flags as one digit and the name of an abstract socket, which
 * begins with the pid of the recorder.
 */
#define AGENT_VARIABLE "HEAPWHY_AGENT"

/** A launched process sends one of these bytes to the socket. It gets the same byte back if it is to be recorded. */
enum agent_greeting {
	AGENT_GREETING_PROGRAM = 'p', // it has just been loaded
	AGENT_GREETING_RUNTIME = 'r', // its .NET runtime is starting
};

enum agent_flag {
	AGENT_NATIVE = 1 << 0,
	AGENT_EXACT = 1 << 1,
};

enum agent_state {
	AGENT_IDLE,
	AGENT_AWAITING, // it has been counting since the start, and no recorder has come yet
	AGENT_RECORDING,
};

enum agent_command {
	AGENT_NO_COMMAND,
	AGENT_RECORD,
	AGENT_STOP,
};

/** A managed object that is followed, as one of a list in the agent's own memory. All zeros is none. */
struct agent_object {
	uint64_t word : 45; // its address, or that of a weak handle to it, over the size of a pointer
	uint64_t site : 19;
	uint64_t bytes : 40; // that it stands for
	uint64_t count : 24;
};

struct agent_object_list {
	_Alignas(64) uint64_t items; // the address of agent_objects
	_Atomic uint64_t count;
	uint64_t capacity, counted;
};

struct agent_shared {
	// The recorder's. It holds a flock() on the memfd meanwhile.
	_Atomic uint32_t command, flags;
	_Atomic uint32_t heartbeat; // must change every few seconds
	_Atomic uint32_t bell;      // a futex that wakes the agent's thread
	_Atomic uint32_t read;
	_Atomic uint32_t named; // a futex: how many frames it no longer needs their libraries for

	// A futex for any heapwhy: a pid that Yama is to let trace the process. The agent clears it once that is done.
	_Atomic uint32_t ptracer;

	// The agent's.
	_Atomic uint32_t state;
	_Atomic uint32_t written; // a futex. It and `read` count bytes, and always lie between two messages
	// For a snapshot: the address of agent_object_lists. They make sense only while `unsettled` is 0.
	uint64_t lists;
	uint32_t list_count, lists_have_handles;
	_Atomic uint32_t unsettled;

	_Alignas(64) uint8_t ring[AGENT_RING_SIZE];
};

/** A message is its header and `count` records. Frames, nodes and sites are numbered in the order they are sent. */
enum agent_message_kind {
	AGENT_FRAMES,
	AGENT_NODES,
	AGENT_SITES,
	AGENT_CHANGES,
	AGENT_MAPPINGS,
	AGENT_REPORT, // ends what belongs together
};

struct agent_message {
	uint32_t kind, count;
};

/** Frame 0 stands for any address that could not be kept. */
struct agent_frame {
	uint64_t address; // where a call returns to
	uint64_t is_native;
};

/** A stack. The first two have no frame: they are where the others begin. */
enum {
	AGENT_NODE_ROOT,
	AGENT_NODE_TRUNCATED,
};

/** Added to a node's frame if the runtime's own stack walk leaves it out, as it does a method that was replaced. */
#define AGENT_FRAME_UNLISTED 0x80000000u

struct agent_node {
	uint32_t caller, frame;
};

/** Also the numbers of the first sites, which take what no other has room for. */
enum agent_account {
	AGENT_MANAGED,
	AGENT_MALLOC,
	AGENT_MMAP,
	AGENT_ACCOUNT_COUNT,
};

struct agent_site {
	uint64_t type; // a method table, or 0
	uint32_t node, account;
};

#define AGENT_COUNT_ONE 1024

struct agent_amount {
	int64_t bytes, count;
};

/** All since the report before. */
struct agent_change {
	uint64_t site;
	struct agent_amount allocated, live;
	struct agent_amount at_peak; // `live` when that of the whole account was highest
	int64_t temporary_count;
};

enum agent_mapping_kind {
	AGENT_MAP,
	AGENT_UNMAP,
	AGENT_PROTECT,
};

struct agent_mapping {
	uint64_t address, size;
	uint32_t site;
	uint16_t kind, accessible;
};

enum agent_fact {
	AGENT_HAS_RUNTIME = 1 << 0,
	AGENT_SEES_MANAGED = 1 << 1,
	AGENT_IS_BIASED = 1 << 2,
	AGENT_SEES_NATIVE = 1 << 3,
	AGENT_FROM_START = 1 << 4,
	AGENT_IS_EXITING = 1 << 5, // the process waits a moment for AGENT_STOP
	AGENT_HAS_STOPPED = 1 << 6,
	AGENT_SEES_LIFETIMES = 1 << 7,
};

/** The counts are totals since recording began. */
struct agent_report {
	uint32_t facts;
	uint32_t bell;            // as it was before the changes were gathered
	uint32_t code_generation; // changes when code or types are unloaded
	uint32_t refusal;         // the HRESULT with which the runtime refused to report allocations, or 0
	uint64_t managed_interval, malloc_interval;
	uint64_t shortened_stacks;              // for lack of room
	uint64_t dropped[AGENT_ACCOUNT_COUNT];  // allocations or calls that could not be followed
	uint64_t checked_stacks, faulty_stacks; // against the runtime's own stack walk
};
