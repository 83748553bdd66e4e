// The socket that the server listens on, and who may use it.
#pragma once

#include <netinet/in.h>

#include "base/error.h"

#define TOKEN_LENGTH 32

struct listener {
	int socket;
	bool is_loopback;
	char authority[INET6_ADDRSTRLEN + sizeof("[]:65535")]; // "127.0.0.1:41234"
	char token[TOKEN_LENGTH + 1];
};

/** @address is PORT, IP or IP:PORT, with IPv6 in brackets. What it lacks, all if NULL, is loopback and a free port. */
MUST_USE struct error *listener_init(struct listener *listener, const char *address);
void listener_deinit(struct listener *listener);

/** The headers that say who asks, and the token from wherever it was; each may be NULL. */
struct caller {
	const char *host, *origin, *token;
};

/** NULL if @caller may be answered. */
MUST_USE struct error *listener_check_caller(const struct listener *listener, const struct caller *caller);

/** The same for a scraper, which may use a host name to come from another machine. @token is NULL if none is needed. */
MUST_USE struct error *listener_check_scraper(const struct listener *listener, const char *token,
					      const struct caller *caller);
