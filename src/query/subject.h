// What a question is asked about, and the parts that most answers share.
#pragma once

#include "query/answer.h"

struct subject {
	const struct snapshot *snapshot;
	const char *source;        // the argument that opens it again
	const char *sysroot, *dac; // what else that takes, or NULL
	bool is_live;
};

/** Opens the text with a line that names the process, and takes over the snapshot's warnings. */
void subject_introduce(const struct subject *subject, struct answer *answer);

/** "heapwhy @command SOURCE", then @word and the others, up to NULL. It needs no snapshot. The caller frees it. */
NEVER_NULL __attribute__((sentinel)) char *subject_command(const struct subject *subject, const char *command,
							   const char *word, ...);

/** Ends @answer with that command. */
__attribute__((sentinel)) void subject_suggest(const struct subject *subject, struct answer *answer,
					       const char *command, const char *word, ...);
