// The messages between native.c and its worker.
//
// A FIND is answered by any number of FRAMEs and PROBLEMs, and then DONE. Meanwhile the worker may ask for files.
#pragma once

#include "base/common.h"

enum native_message_kind {
	NATIVE_FIND,           // file; number: the offset; text: the path; fd, if this worker has not had the file
	NATIVE_FIND_NAME,      // the same, without DWARF
	NATIVE_OPEN_IN_TARGET, // text: a path
	NATIVE_OPEN_IN_FOLDER, // text: a file name; number: which of the files of that name, from 0
	NATIVE_OPENED,         // fd, or -1; text: its path, or "" if there is no such file
	NATIVE_FRAME,          // text: the function; source, number: its file and line. Each may be "" or 0
	NATIVE_PROBLEM,        // text: a sentence
	NATIVE_DONE,
};

#define NATIVE_TEXT_SIZE 4096

struct native_message {
	enum native_message_kind kind;
	uint32_t file;
	uint64_t number;
	const char *text, *source; // may be NULL to send; longer ones than NATIVE_TEXT_SIZE are cut off
	int fd;                    // sending leaves it open
};

struct native_channel {
	int socket;
	uint8_t received[2 * NATIVE_TEXT_SIZE + 32];
};

bool native_channel_send(const struct native_channel *channel, const struct native_message *message);

/** Waits up to @timeout nanoseconds. The strings last until the next call, and the descriptor is the caller's. */
bool native_channel_receive(struct native_channel *channel, int64_t timeout, struct native_message *ret);
