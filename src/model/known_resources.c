#include "model/known_resources.h"

#include "model/known_types.h"
#include "model/values.h"

#define STATE "_state"
#define HANDLE_CLOSED 1 // a bit of a SafeHandle's state
#define CONTEXT_UNLOADING 1

static const char *const type_names[] = {
	[RESOURCE_SOCKET] = KNOWN_SOCKET,
	[RESOURCE_SOCKET_HANDLE] = "System.Net.Sockets.SafeSocketHandle",
	[RESOURCE_FILE] = "Microsoft.Win32.SafeHandles.SafeFileHandle",
	[RESOURCE_RESPONSE] = "System.Net.Http.HttpConnection+HttpContentReadStream",
	[RESOURCE_RESPONSE_MESSAGE] = "System.Net.Http.HttpResponseMessage",
	[RESOURCE_LOAD_CONTEXT] = "System.Runtime.Loader.AssemblyLoadContext",
	[RESOURCE_LOADER] = "System.Reflection.LoaderAllocator",
};

static enum resource_kind kind_of(const struct type_vec *types, const struct type *type)
{
	for (;; type = &types->items[type->parent]) {
		for (enum resource_kind kind = RESOURCE_SOCKET; kind < ARRAY_LENGTH(type_names); kind++)
			if (strcmp(type->name, type_names[kind]) == 0)
				return kind;
		if (type->parent >= types->count)
			return RESOURCE_NONE;
	}
}

uint8_t *known_resource_kinds(const struct snapshot *snapshot)
{
	uint8_t *kinds = xcalloc(snapshot->types.count + 1, sizeof(*kinds));
	for (size_t i = 0; i < snapshot->types.count; i++)
		kinds[i] = kind_of(&snapshot->types, &snapshot->types.items[i]);
	return kinds;
}

static bool read_field(const struct snapshot *snapshot, uint32_t node, const char *name, uint64_t *ret)
{
	const struct field *field = type_find_field(snapshot_type_of(snapshot, node), name);
	return field && values_read_field(snapshot, node, field, 0, ret);
}

bool known_resource_is_open(const struct snapshot *snapshot, uint32_t node, enum resource_kind kind)
{
	if (kind == RESOURCE_RESPONSE)
		return values_follow_named(snapshot, node, "_connection") != NODE_NONE;
	node = kind == RESOURCE_SOCKET ? values_follow_named(snapshot, node, "_handle") : node;
	uint64_t state = 0, owns = 0;
	if (node == NODE_NONE || !read_field(snapshot, node, STATE, &state))
		return false;
	if (kind == RESOURCE_LOAD_CONTEXT)
		return state == CONTEXT_UNLOADING;
	return !(state & HANDLE_CLOSED) && (!read_field(snapshot, node, "_ownsHandle", &owns) || owns);
}

uint32_t known_request_of_open(const struct snapshot *snapshot, uint32_t message)
{
	uint32_t body = values_follow_named(snapshot, values_follow_named(snapshot, message, "_content"), "_stream");
	return known_resource_is_open(snapshot, body, RESOURCE_RESPONSE)
		       ? values_follow_named(snapshot, message, "_requestMessage")
		       : NODE_NONE;
}

bool known_resource_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field)
{
	if (field->kind != VALUE_I32 || strcmp(field->name, STATE) != 0 || kind_of(types, type) == RESOURCE_NONE)
		return false;
	// A subclass of the user's may have a field of the same name.
	while (!(type->flags & TYPE_FRAMEWORK) && type->parent < types->count)
		type = &types->items[type->parent];
	const struct field *own = type_find_field(type, STATE);
	return own && own->offset == field->offset;
}
