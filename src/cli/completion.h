// What may come next on a command line, from the command and option tables. The shells' scripts only show it.
#pragma once

#include "base/buffer.h"

/**
 * @words, up to NULL, follow "heapwhy"; the last is being typed. The reply's first line is what the shell should add
 * of its own: nothing, files, folders or programs. Each other line is a word, a tab and its description.
 */
void completion_append(struct buffer *reply, char *const *words);
