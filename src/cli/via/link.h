// The frames that the two ends of --via exchange over one pair of pipes: a kind, a u32 size, and that many bytes.
// Neither end ever blocks on the link, so each hears signals, and notices silence, whatever the other is doing.
#pragma once

#include <poll.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"

#define VIA_FAR_END_OPTION "--via-far-end"
/** What starts each line that the far side says before the frames. */
#define VIA_MARKER "heapwhy-via: "
/** The last such line. The number changes with the frames. */
#define VIA_GREETING "protocol 1"
/** How the far end starts a suggested command. Only this end knows the real one, which may hold a secret. */
#define VIA_PLACEHOLDER "heapwhy --via COMMAND"

#define VIA_MOST_FILES 2
#define LINK_CHUNK (64 * KIB)
#define LINK_MOST_FRAME (256 * KIB) // Linux limits one argument to half of it
#define LINK_STEP (50 * MILLISECOND)

enum frame_kind {
	FRAME_ALIVE,
	// To the far end:
	FRAME_WORD,         // of the command line
	FRAME_DIVERT,       // the name of an output file, which is to come back instead
	FRAME_START,        // u8 via_flags, u64 timeout
	FRAME_INPUT,        // empty at its end. The next waits for FRAME_INPUT_TAKEN
	FRAME_SIGNAL,       // u8
	FRAME_KEY,          // u8, for record_keys.h
	FRAME_CLOSE_OUTPUT, // its reader has gone
	// From it:
	FRAME_OUTPUT,
	FRAME_ERRORS,
	FRAME_INPUT_TAKEN,
	FRAME_PUBLISH, // u8: that file may now replace an older one
	FRAME_EXIT,    // u8 code, u8 signal
	FRAME_FILE,    // bytes of the first file; the next kinds are for the others
	FRAME_KIND_COUNT = FRAME_FILE + VIA_MOST_FILES,
};

enum via_flags {
	VIA_OUTLIVES_LINK = 1 << 0, // a broken link ends the recording, but not the command
	VIA_ASKS_AGAIN = 1 << 1,    // the commands that it suggests are for the far side too
	VIA_KEEPS_CACHE = 1 << 2,   // what it puts there is the point of it
};

struct link_frame {
	enum frame_kind kind;
	const uint8_t *data; // until the link next reads
	size_t size;
};

struct link {
	int from, to;
	struct buffer in, out;
	size_t taken, sent; // of those
	bool has_ended;     // nothing more will come
	int64_t silence;    // spent in waiting since the last byte came
	int64_t alive_at;
};
#define LINK_NONE ((struct link){ .from = -1, .to = -1 })

/** Takes over the descriptors. */
void link_init(struct link *link, int from, int to);
void link_deinit(struct link *link);

void link_send(struct link *link, enum frame_kind kind, const void *data, size_t size);
/** Sends a sign of life if one is due. */
void link_keep_alive(struct link *link);

static inline size_t link_unsent(const struct link *link)
{
	return link->out.size - link->sent;
}

/** Waits up to LINK_STEP for the link or one of at most 8 @others, and then reads and writes what it can. */
void link_step(struct link *link, struct pollfd *others, size_t count);

/** Sets *@has_come if a whole frame has. Fails on bytes that are no frame. */
MUST_USE struct error *link_take(struct link *link, struct link_frame *frame, bool *has_come);
