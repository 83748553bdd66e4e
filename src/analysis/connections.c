#include "analysis/connections.h"

#define HTTP "System.Net.Http."
#define LEAST_PER_POOL 4

static int64_t count_new(const struct holder_tree *tree, const int64_t *new_objects, const char *names)
{
	int64_t count = 0;
	for (size_t type = 0; type < tree->types.count; type++)
		if (known_list_has(names, tree->types.items[type].name))
			count += MAX(new_objects[type], 0);
	return count;
}

int64_t connections_of_load(const struct holder_tree *tree, const int64_t *new_objects)
{
	int64_t accepted = count_new(tree, new_objects,
				     "Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.Internal.SocketConnection");
	int64_t pooled = count_new(tree, new_objects, HTTP "HttpConnection " HTTP "Http2Connection");
	// A pool for each connection is an HttpClient for each request, which is a mistake.
	int64_t pools = count_new(tree, new_objects, HTTP "HttpConnectionPool");
	return accepted + (pooled >= LEAST_PER_POOL * pools ? pooled : 0);
}
