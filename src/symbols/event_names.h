// Type names as the runtime's heap events and a .gcdump have them, made to read like those of names.h.
// Both leave out the class around a nested type: "Entry[System.Int32,Shop.Order][]".
#pragma once

#include "base/buffer.h"

/** "List`1[Shop.Order][]" becomes "List<Shop.Order>[]". @module is the path of the type's assembly, or "". */
void event_names_append_type(struct buffer *text, const char *name, const char *module);

/** As names_append_method(). A method's event, unlike the others, names the classes around its @type. */
void event_names_append_method(struct buffer *text, const char *type, const char *method);

/** For "Dictionary<A,B>", "Byte[] (Bytes > 1K)" and the other forms of dotnet-gcdump and PerfView. */
void event_names_append_gcdump_type(struct buffer *text, const char *name, const char *module);

/** Whether it is one of the framework's common delegates. A .gcdump has no other way to tell. */
bool event_names_is_delegate(const char *name);
