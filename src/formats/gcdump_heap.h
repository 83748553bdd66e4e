// A .gcdump as a snapshot. Its markers become roots, and its types get heapwhy's names as far as the file tells them.
#pragma once

#include "base/reader.h"
#include "model/block.h"

/** Sends the graph to @sink and gives the rest of the snapshot. @name is for messages. */
MUST_USE struct error *gcdump_send(struct reader bytes, const char *name, struct block_sink *sink,
				   struct snapshot **ret);

/** The same for a whole file. */
MUST_USE struct error *gcdump_send_file(int fd, const char *name, struct block_sink *sink, struct snapshot **ret);
