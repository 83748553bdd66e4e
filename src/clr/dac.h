// The runtime's own reader of its data structures, the DAC, at arm's length in a dac_host process.
// Questions go in bulk; dac_host/protocol.h lists them. Answers are as untrusted as the target.
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "clr/dac_files.h"
#include "dac_host/protocol.h"
#include "process/thread.h"

struct dac;
DEFINE_VEC(question_vec, struct dac_question);

/** The DAC starts out reading @memory. */
MUST_USE struct error *dac_create(const struct dac_search *search, struct memory *memory, struct dac **ret);
/** Accepts NULL. */
void dac_destroy(struct dac *dac);

static inline void drop_dac(struct dac **dac)
{
	dac_destroy(*dac);
}

/** Whether statics are found by DAC_TYPE_STATICS, as from .NET 9 on, or by DAC_MODULE_STATICS. */
bool dac_has_statics_by_type(const struct dac *dac);

/** Makes the DAC forget what it has read, and read from here on. @threads may be NULL. */
MUST_USE struct error *dac_look_at(struct dac *dac, struct memory *memory, const struct thread_vec *threads);

/** A time, by clock_now(), at which every question fails with ERROR_TIMEOUT; 0 for none. */
void dac_set_deadline(struct dac *dac, int64_t deadline);

/** Asks a question without a subject, which has to succeed. @what names the answer in messages: "the threads". */
MUST_USE struct error *dac_ask(struct dac *dac, enum dac_operation operation, const char *what, struct buffer *answer);

/** An answer that failed may still hold records. The handler must not ask the DAC anything. */
typedef void dac_answer_handler(void *context, size_t index, struct reader *answer, bool succeeded);

/** Asks questions that may each fail. The DAC may even crash or spin on a few: it is started again for the rest. */
MUST_USE struct error *dac_ask_each(struct dac *dac, enum dac_operation operation, const struct question_vec *questions,
				    dac_answer_handler *handler, void *context);

/** How many of those questions it has crashed or spun on so far. */
size_t dac_lost_answers(const struct dac *dac);

/** Reads the next record of an answer, or gives false at its end. */
#define DAC_NEXT(answer, record) (reader_copy(answer, record, sizeof(*(record))), !(answer)->failed)

/** Replaces @text by the next name of an answer, as UTF-8, and returns it. */
const char *dac_read_name(struct reader *answer, struct buffer *text);
