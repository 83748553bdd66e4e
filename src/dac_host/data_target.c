// Loads the DAC, and is its window on the target: an ICLRDataTarget that asks heapwhy.
#include <dlfcn.h>
#include <string.h>

#include "dac_host/host.h"

#define PAGE 4096
#define CACHED_PAGES 1024
#define DLL_PROCESS_ATTACH 1
#define DATA_TARGET_ID 0x3e11ccee

struct interfaces dac;
read_watcher *target_watcher;

static uint64_t runtime_base;
static uint64_t cached_addresses[CACHED_PAGES];
static uint8_t cached_pages[CACHED_PAGES][PAGE];

typedef hresult com_method(void *, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
			   uintptr_t, uintptr_t, uintptr_t, uintptr_t);

hresult com_call(void *object, unsigned slot, const uintptr_t arguments[MOST_ARGUMENTS])
{
	const uintptr_t *a = arguments;
	com_method *const *methods = *(com_method *const **)object;
	return methods[slot](object, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

void *com_query(void *object, const struct guid *id)
{
	void *found = NULL;
	return CALL(object, QUERY_INTERFACE, OUT(id), OUT(&found)) == S_OK ? found : NULL;
}

void com_release(void **object)
{
	if (*object)
		CALL(*object, RELEASE, 0);
	*object = NULL;
}

/** The DAC reads a few bytes at a time. */
static size_t read_through_cache(uint64_t address, uint8_t *data, size_t size)
{
	uint64_t page = address - address % PAGE;
	size_t slot = page / PAGE % CACHED_PAGES;
	if (!page)
		return 0;
	if (cached_addresses[slot] != page) {
		cached_addresses[slot] = 0;
		if (channel_fetch(DAC_MESSAGE_READ, page, cached_pages[slot], PAGE) != PAGE)
			return 0;
		cached_addresses[slot] = page;
	}
	size_t left = PAGE - address % PAGE;
	size = size < left ? size : left;
	memcpy(data, cached_pages[slot] + address % PAGE, size);
	return size;
}

static size_t read_target(uint64_t address, void *data, size_t size)
{
	size_t done = 0;
	for (size_t got = 1; got && done < size; done += got) {
		size_t wanted = size - done < DAC_MAX_READ ? size - done : DAC_MAX_READ;
		uint8_t *to = (uint8_t *)data + done;
		got = wanted > PAGE ? channel_fetch(DAC_MESSAGE_READ, address + done, to, wanted)
				    : read_through_cache(address + done, to, wanted);
	}
	return done;
}

uint64_t target_u64(uint64_t address)
{
	uintptr_t value;
	return read_target(ADDRESS(address), &value, sizeof(value)) == sizeof(value) ? value : 0;
}

static hresult query_interface(void *self, const struct guid *id, void **ret)
{
	*ret = id->first == DATA_TARGET_ID || !id->first ? self : NULL;
	return *ret ? S_OK : E_NOINTERFACE;
}

static uint32_t count_reference(void)
{
	return 1;
}

static hresult not_implemented(void)
{
	return E_NOTIMPL;
}

static hresult get_machine_type(void *self, uint32_t *ret)
{
	(void)self;
	*ret = cpu_machine_type;
	return S_OK;
}

static hresult get_pointer_size(void *self, uint32_t *ret)
{
	(void)self;
	*ret = sizeof(void *);
	return S_OK;
}

static hresult get_image_base(void *self, const uint16_t *name, uint64_t *ret)
{
	(void)self;
	(void)name;
	*ret = runtime_base;
	return S_OK;
}

static hresult read_virtual(void *self, uint64_t address, void *data, uint32_t size, uint32_t *done)
{
	(void)self;
	*done = (uint32_t)read_target(ADDRESS(address), data, size);
	if (target_watcher && *done == size)
		target_watcher(address, data, size);
	return *done || !size ? S_OK : E_FAIL;
}

static hresult get_thread_context(void *self, uint32_t id, uint32_t flags, uint32_t size, uint8_t *context)
{
	(void)self;
	(void)flags;
	struct user_regs_struct registers;
	if (size < cpu_context_size ||
	    channel_fetch(DAC_MESSAGE_REGISTERS, id, &registers, sizeof(registers)) != sizeof(registers))
		return E_FAIL;
	memset(context, 0, size);
	cpu_fill_context(context, &registers);
	return S_OK;
}

static void *const data_target_methods[] = {
	query_interface, count_reference,    count_reference, get_machine_type, get_pointer_size,
	get_image_base,  read_virtual,       not_implemented, not_implemented,  not_implemented,
	not_implemented, get_thread_context, not_implemented, not_implemented,
};
static void *const *data_target = data_target_methods;

static const struct guid process_id = { 0x5c552ab6, 0xfc09, 0x4cb3, "\x8e\x36\x22\xfa\x03\xc7\x98\xb7" };
static const struct guid sos_id = { 0x436f00f2, 0xb42a, 0x4b9f, "\x87\x0c\xe7\x3d\xb6\x6a\xe9\x30" };
static const struct guid sos6_id = { 0x11206399, 0x4b66, 0x4edb, "\x98\xea\x85\x65\x4e\x59\xad\x45" };
static const struct guid sos8_id = { 0xc12f35a9, 0xe55c, 0x4520, "\xa8\x94\xb3\xdc\x51\x65\xdf\xce" };
static const struct guid sos12_id = { 0x1b93bacc, 0x8ca4, 0x432d, "\x94\x3a\x3e\x6e\x7e\xc0\xb0\xa3" };
static const struct guid sos13_id = { 0x3176a8ed, 0x597b, 0x4f54, "\xa7\x1f\x83\x69\x5c\x6a\x8c\x5e" };
static const struct guid sos14_id = { 0x9aa22aca, 0x6dc6, 0x4a0c, "\xb4\xe0\x70\xd2\x41\x6b\x98\x37" };

static bool refuse(const char *reason)
{
	channel_send(DAC_MESSAGE_PART, reason, strnlen(reason, PAGE));
	return false;
}

bool answer_open(struct dac_question question)
{
	runtime_base = question.subject;
	void *library = dlopen(DAC_HOST_LIBRARY_PATH, RTLD_NOW);
	if (!library)
		return refuse(dlerror());
	int (*initialize)(void *, uint32_t, void *) = dlsym(library, "DllMain");
	hresult (*create)(const struct guid *, void *, void **) = dlsym(library, "CLRDataCreateInstance");
	if (!create)
		return refuse("it has no CLRDataCreateInstance");
	if (initialize)
		initialize(library, DLL_PROCESS_ATTACH, NULL);
	if (create(&process_id, &data_target, &dac.process) != S_OK || !dac.process)
		return refuse("it does not recognise the runtime's memory");
	dac.sos = com_query(dac.process, &sos_id);
	dac.sos6 = com_query(dac.process, &sos6_id);
	dac.sos8 = com_query(dac.process, &sos8_id);
	dac.sos12 = com_query(dac.process, &sos12_id);
	dac.sos13 = com_query(dac.process, &sos13_id);
	dac.sos14 = com_query(dac.process, &sos14_id);
	if (!dac.sos || !dac.sos6 || !dac.sos8)
		return refuse("it lacks interfaces that .NET 6 and later have");
	const struct dac_abilities abilities = { .statics_by_type = dac.sos14 != NULL };
	EMIT(abilities);
	return true;
}

bool answer_forget(struct dac_question question)
{
	(void)question;
	memset(cached_addresses, 0, sizeof(cached_addresses));
	CALL(dac.process, PROCESS_FLUSH, 0);
	return true;
}
