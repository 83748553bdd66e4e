#include "server/request.h"

#include <ctype.h>
#include <event2/http.h>

#define REPEATABLE "within"

static int compare_parameters(const void *left, const void *right)
{
	const struct parameter *a = left, *b = right;
	return strcmp(a->name, b->name) ?: strcmp(a->value, b->value);
}

/** NULL if it holds a NUL, which would cut the text short. */
static char *decode(const char *start, size_t length)
{
	AUTO(drop_memory) char *encoded = xstrndup(start, length);
	size_t size = 0;
	AUTO(drop_memory) char *text = evhttp_uridecode(encoded, true, &size);
	return text && strlen(text) == size ? TAKE(text) : NULL;
}

struct error *request_init(struct request *request, const char *route, const char *query)
{
	*request = (struct request){ .route = xstrdup(route) };
	for (const char *at = query; at && *(at += strspn(at, "&"));) {
		size_t length = strcspn(at, "&"), name_length = MIN(strcspn(at, "="), length);
		size_t value_start = MIN(name_length + 1, length);
		struct parameter parameter = { decode(at, name_length),
					       decode(at + value_start, length - value_start) };
		bool is_repeated = parameter.name && strcmp(parameter.name, REPEATABLE) != 0 &&
				   request_value(request, parameter.name);
		parameter_vec_push(&request->parameters, parameter);
		if (!parameter.name || !parameter.value)
			return error_usage("a parameter has a NUL byte");
		if (is_repeated)
			return error_usage("the parameter %s is given twice", parameter.name);
		at += length;
	}
	parameter_vec_sort(&request->parameters, compare_parameters);
	return NULL;
}

void request_deinit(struct request *request)
{
	VEC_FOR_EACH (parameter, &request->parameters) {
		free(parameter->name);
		free(parameter->value);
	}
	parameter_vec_deinit(&request->parameters);
	free(TAKE(request->route));
}

const char *request_value(const struct request *request, const char *name)
{
	VEC_FOR_EACH (parameter, &request->parameters)
		if (strcmp(parameter->name, name) == 0)
			return parameter->value;
	return NULL;
}

/** As JavaScript's encodeURIComponent(). */
static void append_encoded(struct buffer *key, const char *text)
{
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (isalnum(*at) || strchr("-_.!~*'()", *at))
			buffer_append_u8(key, *at);
		else
			buffer_printf(key, "%%%02X", *at);
	}
}

char *request_key(const struct request *request)
{
	struct buffer key = { 0 };
	append_encoded(&key, request->route);
	VEC_FOR_EACH (parameter, &request->parameters) {
		buffer_append_u8(&key, parameter == request->parameters.items ? '?' : '&');
		append_encoded(&key, parameter->name);
		buffer_append_u8(&key, '=');
		append_encoded(&key, parameter->value);
	}
	return buffer_take_text(&key);
}
