#include "base/short_text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

PRINTF_LIKE(1) static struct short_text short_printf(const char *format, ...)
{
	struct short_text result;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

struct short_text text_count(uint64_t count)
{
	struct short_text digits = short_printf("%" PRIu64, count), result = { 0 };
	size_t length = strlen(digits.text), size = 0;
	for (size_t i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			result.text[size++] = ',';
		result.text[size++] = digits.text[i];
	}
	return result;
}

struct short_text text_bytes(uint64_t bytes)
{
	static const char prefixes[] = "KMGTPE";
	if (bytes < KIB)
		return short_printf("%" PRIu64 " B", bytes);
	double value = (double)bytes / KIB;
	const char *prefix = prefixes;
	for (; value >= 1023.95; prefix++) // what would round to 1024.0 goes on too
		value /= KIB;
	return short_printf("%.1f %ciB", value, *prefix);
}

static struct short_text with_sign(int64_t change, struct short_text (*format)(uint64_t))
{
	if (change < 0)
		return short_printf("-%s", format(-(uint64_t)change).text);
	return short_printf("%s%s", change ? "+" : "", format((uint64_t)change).text);
}

struct short_text text_count_change(int64_t change)
{
	return with_sign(change, text_count);
}

struct short_text text_bytes_change(int64_t change)
{
	return with_sign(change, text_bytes);
}

struct short_text text_duration(int64_t duration)
{
	double seconds = (double)duration / SECOND;
	if (seconds < 0.9995)
		return short_printf("%.*f ms", seconds < 0.00995, seconds * 1000);
	if (seconds < 120)
		return short_printf("%.*f s", seconds < 9.95 && duration % SECOND, seconds);
	if (seconds < 2 * 3600)
		return short_printf("%.0f min", seconds / 60);
	return short_printf("%.1f h", seconds / 3600);
}

struct short_text text_address(uint64_t address)
{
	return short_printf("0x%" PRIx64, address);
}
