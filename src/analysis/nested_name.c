#include "analysis/nested_name.h"

#define DEEPEST_ARGUMENT 32

/** A name that the compiler made has angles of its own, as "<Run>d__3" and "<<Main>$>d__0". */
static const char *end_of_identifier(const char *at)
{
	for (size_t depth = *at == '<'; depth && *++at;)
		depth += (*at == '<') - (*at == '>');
	at += *at == '>';
	return at + strcspn(at, "<>,+[*");
}

/** Returns where the type that begins @at ends. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_ARGUMENT
static const char *append_type(struct buffer *text, const char *at, unsigned depth)
{
	AUTO(buffer_deinit) struct buffer arguments = { 0 };
	const char *own = NULL, *own_end = NULL;
	do {
		own = at + (own != NULL);
		at = own_end = end_of_identifier(own);
		for (bool has_more = *at == '<' && depth < DEEPEST_ARGUMENT; has_more;) {
			buffer_append_text(&arguments, arguments.size ? ", " : "<");
			at = append_type(&arguments, at + 1 + (at[1] == ' '), depth + 1);
			has_more = *at == ',';
			at += *at == '>';
		}
	} while (*at == '+');
	buffer_append(text, own, (size_t)(own_end - own));
	if (arguments.size)
		buffer_printf(text, "%s>", buffer_text(&arguments));
	const char *suffix = at;
	while (*at == '[' || *at == ']' || *at == '*')
		at += *at == '[' ? 1 + strspn(at + 1, ",") : 1;
	buffer_append(text, suffix, (size_t)(at - suffix));
	return at;
}

void nested_name_append_short(struct buffer *text, const char *name)
{
	size_t start = text->size;
	if (!*append_type(text, name, 0))
		return;
	text->size = start;
	buffer_append_text(text, name);
}
