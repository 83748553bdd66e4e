#include "server/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/random.h>

#define BACKLOG 64

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static bool parse_port(const char *text, in_port_t *ret)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long port = strtoul(text, NULL, 10);
	*ret = htons((uint16_t)port);
	return digits && !text[digits] && port <= UINT16_MAX;
}

/** HOST or HOST:PORT, where HOST is an IP address or localhost. A static program cannot look up other names. */
static bool parse_authority(const char *text, union address *ret)
{
	bool is_v6 = *text == '[';
	size_t length = strcspn(text + is_v6, is_v6 ? "]" : ":");
	AUTO(drop_memory) char *host = xstrndup(text + is_v6, length);
	const char *rest = text + is_v6 + length;
	in_port_t port = 0;
	if ((is_v6 && *rest++ != ']') || (*rest && (*rest != ':' || !parse_port(rest + 1, &port))))
		return false;
	if (is_v6) {
		ret->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
		return inet_pton(AF_INET6, host, &ret->v6.sin6_addr) == 1;
	}
	ret->v4 = (struct sockaddr_in){ AF_INET, port, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	return strcasecmp(host, "localhost") == 0 || inet_pton(AF_INET, host, &ret->v4.sin_addr) == 1;
}

static void describe(struct listener *listener, union address address)
{
	char host[INET6_ADDRSTRLEN] = "";
	bool is_v6 = address.any.sa_family == AF_INET6;
	listener->is_loopback = is_v6 ? IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr)
				      : ntohl(address.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	// A browser cannot open the address that stands for all.
	if (is_v6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
		address.v6.sin6_addr = in6addr_loopback;
	else if (!is_v6 && address.v4.sin_addr.s_addr == htonl(INADDR_ANY))
		address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	inet_ntop(address.any.sa_family, is_v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr, host,
		  sizeof(host));
	snprintf(listener->authority, sizeof(listener->authority), is_v6 ? "[%s]:%u" : "%s:%u", host,
		 ntohs(is_v6 ? address.v6.sin6_port : address.v4.sin_port));
}

static struct error *make_token(struct listener *listener)
{
	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_hint(error_os(errno, "making a token"), "Allow the getrandom system call.");
	snprintf(listener->token, sizeof(listener->token), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	return NULL;
}

struct error *listener_init(struct listener *listener, const char *text)
{
	*listener = (struct listener){ .socket = -1 };
	union address address = { .v4 = { AF_INET, 0, .sin_addr = { htonl(INADDR_LOOPBACK) } } };
	if (text && !parse_port(text + (*text == ':'), &address.v4.sin_port) && !parse_authority(text, &address))
		return error_hint(error_usage("--listen cannot be '%s'", text),
				  "Give a port, an IP address or both, such as 8080, 127.0.0.1:8080 or [::1]:8080.");
	TRY(make_token(listener));
	socklen_t size = address.any.sa_family == AF_INET6 ? sizeof(address.v6) : sizeof(address.v4);
	listener->socket = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener->socket < 0 || setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener->socket, &address.any, size) || listen(listener->socket, BACKLOG) ||
	    getsockname(listener->socket, &address.any, &size))
		return error_hint(error_os(errno, "listening on %s", text ?: "127.0.0.1"),
				  "Choose another address or port with --listen.");
	describe(listener, address);
	return NULL;
}

void listener_deinit(struct listener *listener)
{
	drop_fd(&listener->socket);
}

static bool is_token(const char *token, const char *given)
{
	if (!given || strlen(given) != strlen(token))
		return false;
	// The time that it takes must not tell how much was right.
	unsigned difference = 0;
	for (size_t i = 0; token[i]; i++)
		difference |= (unsigned)(given[i] ^ token[i]);
	return !difference;
}

static struct error *check_host(const struct caller *caller)
{
	// Another site can point a name of its own at this machine, but not an IP address. Any port will do: a tunnel
	// has its own.
	if (!caller->host || !parse_authority(caller->host, &(union address){ 0 }))
		return error_hint(error_usage("the server answers only to an IP address or to localhost"),
				  "Put one of those in the URL.");
	return NULL;
}

struct error *listener_check_caller(const struct listener *listener, const struct caller *caller)
{
	TRY(check_host(caller));
	AUTO(drop_memory) char *own_origin = xasprintf("http://%s", caller->host);
	if (caller->origin && strcasecmp(caller->origin, own_origin) != 0)
		return error_hint(error_usage("the request comes from another site"),
				  "Open the URL that `heapwhy view` printed.");
	if (!is_token(listener->token, caller->token))
		return error_hint(error_usage("the token is missing or wrong"),
				  "Open the whole URL that `heapwhy view` printed. Each start makes a new one.");
	return NULL;
}

struct error *listener_check_scraper(const struct listener *listener, const char *token, const struct caller *caller)
{
	if (listener->is_loopback)
		TRY(check_host(caller));
	if (caller->origin)
		return error_hint(error_usage("the request comes from a web page"),
				  "Ask with a scraper, or with curl.");
	if (token && !is_token(token, caller->token))
		return error_hint(error_usage("the token is missing or wrong"),
				  "Send the text of --token-file in the header `Authorization: Bearer TOKEN`.");
	return NULL;
}
