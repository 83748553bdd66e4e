// The events and their fields are those of CounterPayload.cs and MetricsEventSource.cs in dotnet/runtime.
#include "eventpipe/counters.h"

#include <strings.h>

#define KEYWORD_TIME_SERIES_VALUES 2
#define BUFFER_MB 32
#define FIRST_TO_SHARE 8
#define FIRST_WITH_RUNTIME_METER 9
#define MOST_WARNINGS 20

static bool asks_for_provider(const struct counter_reader *reader, const char *name)
{
	VEC_FOR_EACH (provider, &reader->providers)
		if (strcasecmp(provider->name, name) == 0)
			return true;
	return false;
}

/** Before .NET 8 the Meters have one reader at a time, so that place is not taken for a Meter that cannot exist. */
static bool may_be_meter(const struct counter_reader *reader, const struct counter_choice *choice)
{
	return !choice->event_counters_only && (reader->runtime_major >= FIRST_WITH_RUNTIME_METER ||
						strcasecmp(choice->provider, "System.Runtime") != 0);
}

static void ask_for_meters(struct counter_reader *reader)
{
	AUTO(buffer_deinit) struct buffer list = { 0 };
	VEC_FOR_EACH (choice, &reader->selection->choices) {
		if (!may_be_meter(reader, choice))
			continue;
		buffer_printf(&list, "%s%s", list.size ? "," : "", choice->provider);
		if (choice->counter && !counter_choice_is_pattern(choice))
			buffer_printf(&list, "\\%s", choice->counter);
	}
	if (!list.size)
		return;
	const struct meter_settings *settings = &reader->settings;
	const char *arguments = string_pool_format(
		&reader->strings,
		"SessionId=%s;Metrics=\"%s\";RefreshInterval=%ju;MaxTimeSeries=%ju;MaxHistograms=%ju;ClientId=%s",
		reader->session_id, buffer_text(&list), (uintmax_t)settings->interval, (uintmax_t)settings->most_series,
		(uintmax_t)settings->most_histograms, reader->client_id);
	session_provider_vec_push(&reader->providers,
				  (struct session_provider){ PROVIDER_METRICS, KEYWORD_TIME_SERIES_VALUES,
							     EVENT_LEVEL_INFORMATIONAL, arguments });
}

struct session_options counter_reader_request(struct counter_reader *reader)
{
	reader->must_agree = false;
	reader->providers.count = 0;
	reader->client_id = string_pool_format(&reader->strings, "heapwhy-%d-%jd", getpid(), (intmax_t)clock_wall());
	reader->session_id = reader->runtime_major >= FIRST_TO_SHARE ? "SHARED" : reader->client_id;
	ask_for_meters(reader);
	const char *interval = string_pool_format(&reader->strings, "EventCounterIntervalSec=%ju",
						  (uintmax_t)reader->settings.interval);
	uint32_t level = reader->is_quiet ? EVENT_LEVEL_CRITICAL : EVENT_LEVEL_INFORMATIONAL;
	VEC_FOR_EACH (choice, &reader->selection->choices)
		if (!counter_choice_is_pattern(choice) && !asks_for_provider(reader, choice->provider))
			session_provider_vec_push(&reader->providers,
						  (struct session_provider){ choice->provider, 0, level, interval });
	return (struct session_options){ .providers = reader->providers.items,
					 .provider_count = reader->providers.count,
					 .buffer_mb = BUFFER_MB,
					 .no_stacks = true };
}

void counter_reader_warn(struct counter_reader *reader, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	VEC_FOR_EACH (warning, &reader->warnings)
		if (strcmp(*warning, text) == 0)
			return;
	if (reader->warnings.count < MOST_WARNINGS)
		text_vec_push(&reader->warnings, string_pool_add(&reader->strings, text));
}

static const char *field(const struct counter_reader *reader, const char *name)
{
	return nettrace_text(&reader->values, name);
}

/** Values come as text, which is empty when there is none. Older runtimes write a decimal comma in some cultures. */
static bool parse_number(const char *text, size_t length, double *ret)
{
	char copy[64] = "";
	if (!length || length >= sizeof(copy))
		return false;
	for (size_t i = 0; i < length; i++)
		copy[i] = text[i] == ',' ? '.' : text[i];
	char *end = NULL;
	*ret = strtod(copy, &end);
	return !*end;
}

static bool number_field(const struct counter_reader *reader, const char *name, double *ret)
{
	const char *text = field(reader, name);
	return parse_number(text, strlen(text), ret);
}

static uint32_t text_id(struct counter_reader *reader, const char *text)
{
	return string_pool_id(&reader->strings, text, strlen(text));
}

static struct error *deliver(struct counter_reader *reader, const struct nettrace_event *event,
			     struct counter_reading reading)
{
	if (!reading.has_value && !reading.has_change)
		return NULL;
	reading.time =
		(int64_t)((uint64_t)event->trace->started_at + (uint64_t)nettrace_time(event->trace, event->ticks));
	counter_selection_take(reader->selection, reading.provider, reading.name, reading.from_meter);
	return reader->take(reader->context, &reading);
}

/** A provider has one interval for all who listen: the shortest that any of them asked for. */
static double event_counter_interval(struct counter_reader *reader, const char *provider)
{
	const char *number = strchr(field(reader, "Series"), '=');
	double milliseconds = 0;
	if (!number || !parse_number(number + 1, strlen(number + 1), &milliseconds))
		return (double)reader->settings.interval;
	if (milliseconds != 1000.0 * (double)reader->settings.interval)
		counter_reader_warn(reader, "another client has set the interval of %s to %g s", provider,
				    milliseconds / 1000);
	return milliseconds / 1000;
}

static struct error *read_event_counter(struct counter_reader *reader, const struct nettrace_event *event)
{
	const char *provider = event->kind->provider;
	const char *name = field(reader, "Name");
	enum counter_match match = counter_selection_match(reader->selection, provider, name, false);
	if (!match || (match == COUNTER_WANTED && map_get(&reader->meters, text_id(reader, provider)) != MAP_ABSENT))
		return NULL;
	bool is_sum = strcmp(field(reader, "CounterType"), "Sum") == 0;
	const char *title = field(reader, "DisplayName");
	return deliver(reader, event,
		       (struct counter_reading){
			       .provider = provider,
			       .name = name,
			       .title = *title ? title : name,
			       .unit = field(reader, "DisplayUnits"),
			       .meter_tags = "",
			       .instrument_tags = "",
			       .tags = field(reader, "Metadata"),
			       .kind = is_sum ? COUNTER_INCREMENT : COUNTER_LEVEL,
			       .unit_is_declared = true,
			       .has_value = !is_sum,
			       .has_change = is_sum,
			       .value = nettrace_number(&reader->values, "Mean"),
			       .change = nettrace_number(&reader->values, "Increment"),
			       .interval = event_counter_interval(reader, provider),
		       });
}

static uint64_t instrument_name_key(struct counter_reader *reader)
{
	uint64_t meter = text_id(reader, field(reader, "meterName"));
	return meter << 32 | text_id(reader, field(reader, "instrumentName"));
}

/** From .NET 9 on it tells instruments of the same name apart. 0 is none. */
static uint64_t instrument_id(const struct counter_reader *reader)
{
	const struct nettrace_value *id = nettrace_value(&reader->values, "instrumentId");
	return id ? (uint64_t)id->integer : 0;
}

static struct error *begin_instrument(struct counter_reader *reader, const struct nettrace_event *event)
{
	uint32_t index = (uint32_t)reader->instruments.count;
	instrument_vec_push(&reader->instruments,
			    (struct instrument){ string_pool_add(&reader->strings, field(reader, "meterTags")),
						 string_pool_add(&reader->strings, field(reader, "instrumentTags")),
						 event->version >= 1 });
	if (instrument_id(reader))
		map_put(&reader->instrument_by_id, instrument_id(reader), index);
	map_put(&reader->instrument_by_name, instrument_name_key(reader), index);
	map_add(&reader->meters, text_id(reader, field(reader, "meterName")));
	return NULL;
}

static struct counter_reading instrument_reading(struct counter_reader *reader, enum counter_kind kind)
{
	uint32_t index = map_get(&reader->instrument_by_id, instrument_id(reader));
	if (index == MAP_ABSENT)
		index = map_get(&reader->instrument_by_name, instrument_name_key(reader));
	const struct instrument *instrument =
		index != MAP_ABSENT ? &reader->instruments.items[index] : &(struct instrument){ "", "", true };
	map_add(&reader->meters, text_id(reader, field(reader, "meterName")));
	return (struct counter_reading){
		.provider = field(reader, "meterName"),
		.name = field(reader, "instrumentName"),
		.title = field(reader, "instrumentName"),
		.unit = field(reader, "unit"),
		.meter_tags = instrument->meter_tags,
		.instrument_tags = instrument->tags,
		.tags = field(reader, "tags"),
		.kind = kind,
		.from_meter = true,
		.unit_is_declared = instrument->declares_unit,
		.interval = (double)reader->settings.interval,
	};
}

static struct error *read_gauge(struct counter_reader *reader, const struct nettrace_event *event)
{
	struct counter_reading reading = instrument_reading(reader, COUNTER_LEVEL);
	reading.has_value = number_field(reader, "lastValue", &reading.value);
	return deliver(reader, event, reading);
}

static struct error *read_sum(struct counter_reader *reader, const struct nettrace_event *event, enum counter_kind kind)
{
	struct counter_reading reading = instrument_reading(reader, kind);
	reading.has_value = number_field(reader, "value", &reading.value);
	reading.has_change = number_field(reader, "rate", &reading.change);
	if (!reading.has_value)
		reading.kind = COUNTER_INCREMENT;
	return deliver(reader, event, reading);
}

static struct error *read_total(struct counter_reader *reader, const struct nettrace_event *event)
{
	return read_sum(reader, event, COUNTER_TOTAL);
}

static struct error *read_up_down(struct counter_reader *reader, const struct nettrace_event *event)
{
	return read_sum(reader, event, COUNTER_UP_DOWN);
}

/** The quantiles read "0.5=12;0.95=80", and are empty after an interval without measurements. */
static struct error *read_histogram(struct counter_reader *reader, const struct nettrace_event *event)
{
	struct counter_reading reading = instrument_reading(reader, COUNTER_PERCENTILE);
	const char *own_tags = reading.tags;
	for (const char *at = field(reader, "quantiles"); *at; at += strspn(at, ";")) {
		size_t length = strcspn(at, ";");
		size_t key_length = strcspn(at, "=;");
		double quantile = 0;
		reading.has_value = key_length < length && parse_number(at, key_length, &quantile) &&
				    parse_number(at + key_length + 1, length - key_length - 1, &reading.value);
		AUTO(drop_memory)
		char *tags = xasprintf("%s%sPercentile=%g", own_tags, *own_tags ? "," : "", 100 * quantile);
		reading.tags = tags;
		TRY(deliver(reader, event, reading));
		at += length;
	}
	return NULL;
}

static struct error *warn_of_limit(struct counter_reader *reader, const char *what, uint64_t limit, const char *option)
{
	counter_reader_warn(reader,
			    "the target tracks only %ju %s, so some are missing; --%s raises that, "
			    "at a cost in its memory",
			    (uintmax_t)limit, what, option);
	return NULL;
}

static struct error *reach_series_limit(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	return warn_of_limit(reader, "time series", reader->settings.most_series, "maxTimeSeries");
}

static struct error *reach_histogram_limit(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	return warn_of_limit(reader, "histograms", reader->settings.most_histograms, "maxHistograms");
}

/** An exception's text goes on with its stack. */
static char *first_line_of_error(const struct counter_reader *reader)
{
	const char *message = field(reader, "errorMessage");
	return xstrndup(message, strcspn(message, "\r\n"));
}

static struct error *report_callback(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	AUTO(drop_memory) char *exception = first_line_of_error(reader);
	counter_reader_warn(reader, "an instrument's callback in the target threw %s", exception);
	return NULL;
}

static struct error *report_failure(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	AUTO(drop_memory) char *exception = first_line_of_error(reader);
	return error_hint(error_unsupported("the target could not read its Meters: %s", exception),
			  "EventCounters may still work: --counters 'EventCounters\\System.Runtime'");
}

/** The one who has the Meters hears of each refusal too. */
static struct error *report_refusal(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	if (strcmp(field(reader, "runningSessionId"), reader->session_id) == 0)
		return NULL;
	return error_hint(
		error_unsupported("another client is reading the target's Meters, and they cannot be shared with it"),
		"Stop that client, or ask for EventCounters alone: --counters 'EventCounters\\PROVIDER'");
}

static struct error *report_disagreement(struct counter_reader *reader, const struct nettrace_event *event)
{
	(void)event;
	if (strcmp(field(reader, "clientId"), reader->client_id) != 0)
		return NULL;
	reader->must_agree = true;
	reader->running_settings = (struct meter_settings){
		strtoull(field(reader, "expectedRefreshInterval"), NULL, 10),
		strtoull(field(reader, "expectedMaxHistograms"), NULL, 10),
		strtoull(field(reader, "expectedMaxTimeSeries"), NULL, 10),
	};
	return NULL;
}

enum audience {
	FOR_ANYONE,
	FOR_SESSION,    // it names a session, which has to be ours
	FOR_INSTRUMENT, // and an instrument, which another client of a shared session may have asked for
};

/** By name, since the ids of EventCounters differ from one runtime to the next. A kind's tag is its index plus 1. */
static const struct handler {
	const char *provider, *event;
	enum audience audience;
	struct error *(*read)(struct counter_reader *reader, const struct nettrace_event *event);
} handlers[] = {
	{ NULL, "EventCounters", FOR_ANYONE, read_event_counter },
	{ PROVIDER_METRICS, "BeginInstrumentReporting", FOR_INSTRUMENT, begin_instrument },
	{ PROVIDER_METRICS, "GaugeValuePublished", FOR_INSTRUMENT, read_gauge },
	{ PROVIDER_METRICS, "CounterRateValuePublished", FOR_INSTRUMENT, read_total },
	{ PROVIDER_METRICS, "UpDownCounterRateValuePublished", FOR_INSTRUMENT, read_up_down },
	{ PROVIDER_METRICS, "HistogramValuePublished", FOR_INSTRUMENT, read_histogram },
	{ PROVIDER_METRICS, "TimeSeriesLimitReached", FOR_SESSION, reach_series_limit },
	{ PROVIDER_METRICS, "HistogramLimitReached", FOR_SESSION, reach_histogram_limit },
	{ PROVIDER_METRICS, "ObservableInstrumentCallbackError", FOR_SESSION, report_callback },
	{ PROVIDER_METRICS, "Error", FOR_SESSION, report_failure },
	{ PROVIDER_METRICS, "MultipleSessionsNotSupportedError", FOR_ANYONE, report_refusal },
	{ PROVIDER_METRICS, "MultipleSessionsConfiguredIncorrectlyError", FOR_ANYONE, report_disagreement },
};

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	(void)context;
	for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++)
		if (strcmp(kind->name, handlers[i].event) == 0 &&
		    (!handlers[i].provider || strcmp(kind->provider, handlers[i].provider) == 0))
			kind->tag = (int)i + 1;
}

static bool is_for_us(const struct counter_reader *reader, enum audience audience)
{
	if (audience == FOR_ANYONE)
		return true;
	if (reader->must_agree || strcmp(field(reader, "sessionId"), reader->session_id) != 0)
		return false;
	return audience == FOR_SESSION || counter_selection_match(reader->selection, field(reader, "meterName"),
								  field(reader, "instrumentName"), true);
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct counter_reader *reader = context;
	if (!event->kind->tag)
		return NULL;
	const struct handler *handler = &handlers[event->kind->tag - 1];
	if (!nettrace_decode(event, &reader->values)) {
		counter_reader_warn(reader, "some events were shorter than their description, and are left out");
		return NULL;
	}
	return is_for_us(reader, handler->audience) ? handler->read(reader, event) : NULL;
}

struct nettrace_sink counter_reader_sink(struct counter_reader *reader)
{
	return (struct nettrace_sink){ .context = reader, .kind = tag_kind, .event = take_event };
}

void counter_reader_deinit(struct counter_reader *reader)
{
	text_vec_deinit(&reader->warnings);
	string_pool_deinit(&reader->strings);
	session_provider_vec_deinit(&reader->providers);
	instrument_vec_deinit(&reader->instruments);
	map_deinit(&reader->instrument_by_id);
	map_deinit(&reader->instrument_by_name);
	map_deinit(&reader->meters);
	nettrace_values_deinit(&reader->values);
}
