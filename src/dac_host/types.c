// Answers about modules, types, fields and statics.
#include <string.h>

#include "dac_host/host.h"

#define MOST_ASSEMBLIES (1 << 20)
// What the DAC calls every type of Reflection.Emit, although their metadata is there.
#define NAME_OF_EMITTED u"<Unloaded Type>"
#define TYPE_DEFINITIONS 0
#define ELEMENT_TYPE_VALUETYPE 0x11
#define ELEMENT_TYPE_CLASS 0x12

static const struct guid metadata_import_id = { 0x7dac8207, 0xd3ae, 0x4c75, "\x9b\x67\x92\x80\x1a\x49\x7d\x44" };

static uint64_t unused[8];

static void emit_module(uint64_t address)
{
	struct module_data data = { 0 };
	CALL(dac.sos, SOS_MODULE_DATA, address, OUT(&data));
	const struct dac_module record = { address, data.index };
	EMIT(record);
	RELEASED void *module = NULL;
	uint32_t count;
	CALL(dac.sos, SOS_MODULE, address, OUT(&module));
	emit_name(module ? CALL(module, MODULE_NAME, DAC_MAX_NAME, OUT(&count), OUT(name_buffer)) : E_FAIL);
	emit_name(module ? CALL(module, MODULE_FILE_NAME, DAC_MAX_NAME, OUT(&count), OUT(name_buffer)) : E_FAIL);
}

bool answer_modules(struct dac_question question)
{
	if (question.subject) {
		emit_module(question.subject);
		return true;
	}
	static uint64_t assemblies[MOST_ASSEMBLIES];
	uint64_t domain = 0;
	uint32_t count = 0;
	if (CALL(dac.sos, SOS_DOMAIN_LIST, 1, OUT(&domain), OUT(&count)) < 0 ||
	    CALL(dac.sos, SOS_ASSEMBLY_LIST, domain, MOST_ASSEMBLIES, OUT(assemblies), OUT(&count)) < 0)
		return false;
	for (uint32_t i = 0; i < count && i < MOST_ASSEMBLIES; i++) {
		uint64_t module = 0;
		uint32_t modules;
		if (CALL(dac.sos, SOS_ASSEMBLY_MODULES, assemblies[i], 1, OUT(&module), OUT(&modules)) >= 0 && module)
			emit_module(module);
	}
	return true;
}

static void emit_method_table(uint32_t index, uint64_t method_table, void *context)
{
	(void)index;
	(void)context;
	EMIT(method_table);
}

bool answer_module_types(struct dac_question question)
{
	return CALL(dac.sos, SOS_TRAVERSE_MODULE_MAP, TYPE_DEFINITIONS, question.subject, OUT(emit_method_table), 0) >=
	       0;
}

struct type {
	uint64_t method_table;
	struct type_data data;
	struct type_fields_data fields;
	void *metadata;
	bool emitted;
};

static void emit_type(struct type *type)
{
	uint64_t collectible[2] = { 0 };
	CALL(dac.sos6, SOS6_COLLECTIBLE_DATA, type->method_table, OUT(collectible));
	const struct dac_type record = {
		.module = type->data.module,
		.parent = type->data.parent,
		.loader_handle = (uint32_t)collectible[1] ? collectible[0] : 0,
		.token = type->data.token,
		.has_own_statics = type->data.has_own_statics != 0,
	};
	EMIT(record);
	RELEASED void *module = NULL;
	hresult named = CALL(dac.sos, SOS_TYPE_NAME, type->method_table, DAC_MAX_NAME, OUT(name_buffer), OUT(unused));
	bool is_emitted = named >= 0 && memcmp(name_buffer, NAME_OF_EMITTED, sizeof(NAME_OF_EMITTED)) == 0;
	if ((type->fields.first || is_emitted) && CALL(dac.sos, SOS_MODULE, type->data.module, OUT(&module)) >= 0 &&
	    module)
		type->metadata = com_query(module, &metadata_import_id);
	if (is_emitted && (!type->metadata || type->data.component_size))
		named = E_FAIL;
	else if (is_emitted)
		named = CALL(type->metadata, METADATA_TYPE_PROPERTIES, type->data.token, OUT(name_buffer), DAC_MAX_NAME,
			     OUT(unused), OUT(unused + 1), OUT(unused + 2));
	emit_name(named);
	type->emitted = true;
}

static void emit_field(struct type *type, const struct field_data *data)
{
	if (!type->emitted)
		emit_type(type);
	const struct dac_field field = { data->method_table, data->offset, data->element_type, data->token,
					 data->per_thread != 0 };
	EMIT(field);
	emit_name(!type->metadata
			  ? E_FAIL
			  : CALL(type->metadata, METADATA_FIELD_PROPERTIES, data->token, OUT(unused), OUT(name_buffer),
				 DAC_MAX_NAME, OUT(unused + 1), OUT(unused + 2), OUT(unused + 3), OUT(unused + 4),
				 OUT(unused + 5), OUT(unused + 6), OUT(unused + 7)));
}

static bool emit_fields(uint64_t method_table, bool statics)
{
	struct type type = { .method_table = method_table };
	struct type_fields_data inherited = { 0 };
	if (CALL(dac.sos, SOS_TYPE_FIELDS, method_table, OUT(&type.fields)) < 0)
		return false;
	if (statics && !type.fields.static_count)
		return true;
	if (CALL(dac.sos, SOS_TYPE_DATA, method_table, OUT(&type.data)) < 0 ||
	    (type.data.parent && CALL(dac.sos, SOS_TYPE_FIELDS, type.data.parent, OUT(&inherited)) < 0))
		return false;
	if (!statics)
		emit_type(&type);

	// A type's own instance fields come first, then its statics.
	int count = type.fields.instance_count - inherited.instance_count + (statics ? type.fields.static_count : 0);
	struct field_data field = { .next = type.fields.first };
	for (; count > 0 && CALL(dac.sos, SOS_FIELD_DATA, field.next, OUT(&field)) >= 0; count--) {
		// A static struct is kept in a box.
		bool is_reference =
			field.element_type == ELEMENT_TYPE_CLASS || field.element_type == ELEMENT_TYPE_VALUETYPE;
		if (statics ? field.is_static && is_reference : !field.is_static)
			emit_field(&type, &field);
	}
	com_release(&type.metadata);
	return true;
}

bool answer_type(struct dac_question question)
{
	return emit_fields(question.subject, false);
}

bool answer_static_fields(struct dac_question question)
{
	return emit_fields(question.subject, true);
}

bool answer_type_statics(struct dac_question question)
{
	struct dac_statics statics = { 0 };
	uint64_t others;
	hresult result = question.detail ? CALL(dac.sos14, SOS14_THREAD_STATICS, question.subject, question.detail,
						OUT(&others), OUT(&statics.references))
					 : CALL(dac.sos14, SOS14_STATICS, question.subject, OUT(&others),
						OUT(&statics.references));
	EMIT(statics);
	return result >= 0;
}

bool answer_module_statics(struct dac_question question)
{
	struct module_statics_data data = { 0 };
	hresult result = question.detail ? CALL(dac.sos, SOS_THREAD_MODULE_STATICS, question.detail, question.subject,
						OUT(&data))
					 : CALL(dac.sos, SOS_MODULE_STATICS, question.subject, OUT(&data));
	const struct dac_statics statics = { data.references, data.by_class, data.others };
	EMIT(statics);
	return result >= 0;
}
