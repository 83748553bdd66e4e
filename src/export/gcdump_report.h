// The text of `dotnet-gcdump report`. It shows the file as it is: markers count as objects, and a row has the size
// that the file gives its type, which is that of one object.
#pragma once

#include "base/buffer.h"
#include "formats/gcdump_file.h"

/** Microsoft's tool has a line for the references only when it reports on a process. */
void gcdump_report(const struct gcdump_file *file, bool with_references, struct buffer *text);
