#include "cli/units.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/clock.h"

#define DIGITS "0123456789"
#define LARGEST 0x1p62

static bool parse_integer(const char *text, const char *digits, int base, uint64_t *ret)
{
	if (!*text || text[strspn(text, digits)])
		return false;
	errno = 0;
	*ret = strtoull(text, NULL, base);
	return errno == 0;
}

bool units_parse_count(const char *text, uint64_t *ret)
{
	return parse_integer(text, DIGITS, 10, ret);
}

bool units_parse_address(const char *text, uint64_t *ret)
{
	return parse_integer(strncasecmp(text, "0x", 2) == 0 ? text + 2 : text, DIGITS "abcdefABCDEF", 16, ret);
}

/** Digits with an optional fraction. strtod() alone would also take signs, exponents, hexadecimal and "inf". */
static bool take_decimal(const char **text, double *ret)
{
	size_t length = strspn(*text, DIGITS);
	if ((*text)[length] == '.' && isdigit((uint8_t)(*text)[length + 1]))
		length += 1 + strspn(*text + length + 1, DIGITS);
	AUTO(drop_memory) char *number = xstrndup(*text, length);
	*ret = strtod(number, NULL);
	*text += length;
	return length > 0;
}

static bool parse_clock(const char *text, double *ret)
{
	static const double seconds_in[] = { 1, 60, 3600, 86400 };
	double parts[ARRAY_LENGTH(seconds_in)];
	size_t count = 0;
	do {
		if (count == ARRAY_LENGTH(parts) || !take_decimal(&text, &parts[count++]))
			return false;
	} while (*text == ':' && text++);
	for (size_t i = 0; i < count; i++)
		*ret += parts[i] * seconds_in[count - 1 - i];
	return !*text;
}

static bool parse_with_time_units(const char *text, double *ret)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "ms", 0.001 }, { "min", 60 }, { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
	do {
		double number = 0;
		if (!take_decimal(&text, &number))
			return false;
		size_t i = 0;
		while (i < ARRAY_LENGTH(units) && !starts_with(text, units[i].name))
			i++;
		if (i == ARRAY_LENGTH(units))
			return false;
		text += strlen(units[i].name);
		*ret += number * units[i].seconds;
	} while (*text);
	return true;
}

bool units_parse_duration(const char *text, int64_t *ret)
{
	double seconds = 0;
	bool has_units = text[strspn(text, DIGITS ".:")];
	if (!(has_units ? parse_with_time_units : parse_clock)(text, &seconds) || seconds * SECOND > LARGEST)
		return false;
	*ret = (int64_t)__builtin_round(seconds * SECOND);
	return true;
}

bool units_parse_size(const char *text, uint64_t *ret)
{
	static const char prefixes[] = "kmgt";
	double number = 0;
	if (!take_decimal(&text, &number))
		return false;
	const char *prefix = *text ? strchr(prefixes, tolower((uint8_t)*text)) : NULL;
	if (prefix) {
		number *= (double)(KIB << 10 * (prefix - prefixes));
		text += tolower((uint8_t)text[1]) == 'i' ? 2 : 1;
	}
	if ((*text && strcasecmp(text, "b") != 0) || number > LARGEST)
		return false;
	*ret = (uint64_t)number;
	return true;
}
