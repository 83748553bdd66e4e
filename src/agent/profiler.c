// The COM objects through which the runtime loads the agent and calls it: IClassFactory and ICorProfilerCallback11.
#include "agent/runtime.h"

#define E_NOINTERFACE ((hresult)0x80004002)
#define E_FAIL ((hresult)0x80004005)
#define PROFILER_CANCEL_ACTIVATION ((hresult)0x80131375)
// The first is the core library, and by the next the runtime can be asked about itself.
#define MODULES_OF_A_STARTED_RUNTIME 2

enum callback {
	QUERY_INTERFACE,
	ADD_REFERENCE,
	RELEASE,
	INITIALIZE,
	SHUTDOWN,
	MODULE_LOAD_FINISHED = 14,
	MODULE_UNLOAD_STARTED = 15,
	OBJECT_ALLOCATED = 50,
	GC_FINISHED = 75,
	INITIALIZE_FOR_ATTACH = 80,
	ATTACH_COMPLETE = 81,
	DYNAMIC_METHOD_UNLOADED = 94,
	EVENT_DELIVERED = 95,
	LOAD_AS_NOTIFICATION_ONLY = 97,
	CALLBACK_COUNT,
};

static hresult ignore(void)
{
	return 0;
}

static uint32_t count_references(void)
{
	return 1;
}

static hresult query_callback(void *self, const uint32_t *id, void **ret)
{
	// The first words of the ids of IUnknown and of the eleven versions.
	static const uint32_t known[] = { 0,          0x176fbed1, 0x8a8cc829, 0x4fd2ed52, 0x7b63b2e3, 0x8dfba405,
					  0xfc13df4b, 0xf76a2dba, 0x5bed9b15, 0x27583ec3, 0xcec5b60e, 0x42350846 };
	*ret = NULL;
	for (size_t i = 0; i < LENGTH(known); i++)
		if (*id == known[i])
			*ret = self;
	return *ret ? 0 : E_NOINTERFACE;
}

/** That leaves the one place for a full profiler to a monitoring agent. */
static hresult load_as_notification_only(void *self, int32_t *ret)
{
	(void)self;
	*ret = 1;
	return 0;
}

static hresult initialize(void *self, void *info)
{
	(void)self;
	if (!runtime_connect(info) || !launch_greet_runtime()) {
		runtime_disconnect();
		return PROFILER_CANCEL_ACTIVATION;
	}
	agent_add_runtime();
	return 0;
}

static hresult initialize_for_attach(void *self, void *info)
{
	(void)self;
	return !runtime_is_connected() && runtime_connect(info) && agent_start(-1) ? 0 : E_FAIL;
}

static hresult attach_complete(void)
{
	tally.facts |= AGENT_HAS_RUNTIME;
	agent_add_runtime();
	return 0;
}

static hresult shut_down(void)
{
	runtime_disconnect();
	return 0;
}

static hresult module_loaded(void)
{
	static _Atomic unsigned count;
	if (++count == MODULES_OF_A_STARTED_RUNTIME) {
		tally.facts |= AGENT_HAS_RUNTIME;
		agent_ring_bell();
	}
	return 0;
}

static hresult code_unloaded(void)
{
	tally.code_generation++;
	return 0;
}

static hresult object_allocated(void *self, uintptr_t object, uintptr_t type)
{
	(void)self;
	runtime_take_allocation(object, type, HOOK_FRAME);
	return 0;
}

static hresult gc_finished(void)
{
	runtime_take_gc_end();
	return 0;
}

static hresult event_delivered(void *self, uintptr_t provider, uint32_t id, uint32_t version, uint32_t metadata_size,
			       const uint8_t *metadata, uint32_t size, const uint8_t *payload)
{
	(void)self, (void)version, (void)metadata_size, (void)metadata;
	runtime_take_event(provider, id, payload, size, HOOK_FRAME);
	return 0;
}

static hresult create_profiler(void *self, void *outer, const void *id, void **ret)
{
	(void)self, (void)outer;
	static void *methods[CALLBACK_COUNT] = {
		[QUERY_INTERFACE] = query_callback,
		[ADD_REFERENCE] = count_references,
		[RELEASE] = count_references,
		[INITIALIZE] = initialize,
		[SHUTDOWN] = shut_down,
		[MODULE_LOAD_FINISHED] = module_loaded,
		[MODULE_UNLOAD_STARTED] = code_unloaded,
		[OBJECT_ALLOCATED] = object_allocated,
		[GC_FINISHED] = gc_finished,
		[INITIALIZE_FOR_ATTACH] = initialize_for_attach,
		[ATTACH_COMPLETE] = attach_complete,
		[DYNAMIC_METHOD_UNLOADED] = code_unloaded,
		[EVENT_DELIVERED] = event_delivered,
		[LOAD_AS_NOTIFICATION_ONLY] = load_as_notification_only,
	};
	static void *profiler = methods;
	for (size_t i = 0; i < CALLBACK_COUNT; i++)
		if (!methods[i])
			methods[i] = ignore;
	return query_callback(&profiler, id, ret);
}

static hresult query_factory(void *self, const void *id, void **ret)
{
	(void)id;
	*ret = self;
	return 0;
}

EXPORTED hresult DllGetClassObject(const void *class_id, const void *id, void **ret);
hresult DllGetClassObject(const void *class_id, const void *id, void **ret)
{
	(void)class_id;
	static void *methods[] = { query_factory, count_references, count_references, create_profiler, ignore };
	static void *factory = methods;
	return query_factory(&factory, id, ret);
}
