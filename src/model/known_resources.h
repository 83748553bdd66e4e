// What heapwhy knows of the library types that keep something of the system's or the runtime's open.
#pragma once

#include "model/snapshot.h"

enum resource_kind {
	RESOURCE_NONE,
	RESOURCE_SOCKET,
	RESOURCE_SOCKET_HANDLE, // which the framework holds for as long as it is open
	RESOURCE_FILE,
	RESOURCE_RESPONSE, // the body of an HTTP/1 response, which has its connection until it is read or disposed
	RESOURCE_RESPONSE_MESSAGE,
	RESOURCE_LOAD_CONTEXT, // counts as open once Unload was called
	RESOURCE_LOADER,       // a collectible context stays for as long as this is alive
};

/** By type of @snapshot. The caller frees it. */
NEVER_NULL uint8_t *known_resource_kinds(const struct snapshot *snapshot);

bool known_resource_is_open(const struct snapshot *snapshot, uint32_t node, enum resource_kind kind);

/** The request of a response message whose body is open, or else NODE_NONE. */
uint32_t known_request_of_open(const struct snapshot *snapshot, uint32_t message);

/** Whether @field is the state that tells so, which holds no user data. */
bool known_resource_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field);
