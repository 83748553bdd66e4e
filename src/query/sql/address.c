#include "query/sql/address.h"

#include <ctype.h>
#include <strings.h>

/** Hexadecimal after 0x, and else decimal, which is how SQLite turns a number into text. */
static bool parse(const unsigned char *text, int length, uint64_t *ret)
{
	bool is_hexadecimal = length > 2 && text[0] == '0' && tolower(text[1]) == 'x';
	unsigned base = is_hexadecimal ? 16 : 10;
	*ret = 0;
	for (int i = is_hexadecimal ? 2 : 0; i < length; i++) {
		unsigned digit = isdigit(text[i]) ? text[i] - '0' : tolower(text[i]) - 'a' + 10;
		if (!isxdigit(text[i]) || digit >= base || __builtin_mul_overflow(*ret, base, ret) ||
		    __builtin_add_overflow(*ret, digit, ret))
			return false;
	}
	return length > 0;
}

bool sql_address_parse(sqlite3_value *value, uint64_t *ret)
{
	const unsigned char *text = sqlite3_value_text(value);
	return text && parse(text, sqlite3_value_bytes(value), ret);
}

void sql_give_address(sqlite3_context *cell, uint64_t address)
{
	// text_address() gives the same, but printf() would be most of the time of a scan.
	char text[sizeof("0x") + 2 * sizeof(address)], *end = text + sizeof(text), *start = end;
	do
		*--start = "0123456789abcdef"[address % 16];
	while (address /= 16);
	*--start = 'x';
	*--start = '0';
	sqlite3_result_text(cell, start, (int)(end - start), SQLITE_TRANSIENT);
}

/** Text that is no address sorts after all that is. */
static int compare(void *context, int left_length, const void *left, int right_length, const void *right)
{
	(void)context;
	uint64_t a = 0, b = 0;
	bool has_a = parse(left, left_length, &a), has_b = parse(right, right_length, &b);
	if (has_a || has_b)
		return has_a && has_b ? COMPARE(a, b) : has_b - has_a;
	int common = MIN(left_length, right_length);
	return (common ? memcmp(left, right, common) : 0) ?: COMPARE(left_length, right_length);
}

static void give_number(sqlite3_context *cell, int count, sqlite3_value **arguments)
{
	(void)count;
	uint64_t address = 0;
	if (sql_address_parse(arguments[0], &address))
		sqlite3_result_int64(cell, (sqlite3_int64)address);
}

int sql_address_register(sqlite3 *database)
{
	return sqlite3_create_collation(database, ADDRESS_COLLATION, SQLITE_UTF8, NULL, compare)
		       ?: sqlite3_create_function(database, "address_number", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
						  NULL, give_number, NULL, NULL);
}

static const char *after(const char *text, const char *closer)
{
	const char *found = strstr(text, closer);
	return found ? found + strlen(closer) : text + strlen(text);
}

static const char *skip_blanks(const char *at)
{
	for (;;) {
		if (isspace((unsigned char)*at))
			at++;
		else if (at[0] == '-' && at[1] == '-')
			at = after(at, "\n");
		else if (at[0] == '/' && at[1] == '*')
			at = after(at + 2, "*/");
		else
			return at;
	}
}

/** A text in quotes, a name with its table's, or one character. */
static const char *skip_token(const char *start)
{
	if (*start == '\'')
		return after(start + 1, "'");
	const char *at = start;
	while (isalnum((unsigned char)*at) || *at == '_' || *at == '.')
		at++;
	return at == start && *at ? at + 1 : at;
}

static bool names_address(const char *token, const char *end)
{
	const char *dot = memrchr(token, '.', (size_t)(end - token)), *name = dot ? dot + 1 : token;
	return end - name == strlen("address") && strncasecmp(name, "address", strlen("address")) == 0;
}

static bool is_operator(char first)
{
	return first && strchr("+-*/%&", first);
}

bool sql_address_is_operand(const char *query)
{
	bool follows_operator = false, is_in_extreme = false;
	for (const char *at = skip_blanks(query); *at;) {
		const char *end = skip_token(at), *next = skip_blanks(end);
		if (names_address(at, end) &&
		    (follows_operator || is_operator(*(is_in_extreme && *next == ')' ? skip_blanks(next + 1) : next))))
			return true;
		if (*at != '(')
			is_in_extreme =
				end - at == 3 && (strncasecmp(at, "min", 3) == 0 || strncasecmp(at, "max", 3) == 0);
		follows_operator = is_operator(*at);
		at = next;
	}
	return false;
}
