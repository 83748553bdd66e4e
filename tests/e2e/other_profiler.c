// A CLR profiler that takes the one place for a full profiler, as a monitoring agent does, and says when it sees a GC.
#include <stdint.h>
#include <stdio.h>

#define CALLBACK_COUNT 98
#define INITIALIZE 3
#define GC_FINISHED 75
#define SET_EVENT_MASK_2 82
#define MONITOR_JIT_AND_MODULES 0x24L
#define HIGH_BASIC_GC 0x10L

typedef int32_t method(void *self, ...);

static int32_t ignore(void)
{
	return 0;
}

static int32_t query(void *self, const void *id, void **ret)
{
	(void)id;
	*ret = self;
	return 0;
}

static int32_t initialize(void *self, method ***info)
{
	(void)self;
	return (*info)[SET_EVENT_MASK_2](info, MONITOR_JIT_AND_MODULES, HIGH_BASIC_GC);
}

static int32_t gc_finished(void)
{
	puts("the other profiler saw a GC");
	return fflush(stdout);
}

static int32_t create(void *self, void *outer, const void *id, void **ret)
{
	(void)self, (void)outer;
	static void *methods[CALLBACK_COUNT] = { query, [INITIALIZE] = initialize, [GC_FINISHED] = gc_finished };
	static void *profiler = methods;
	for (unsigned i = 0; i < CALLBACK_COUNT; i++)
		if (!methods[i])
			methods[i] = ignore;
	return query(&profiler, id, ret);
}

int32_t DllGetClassObject(const void *class_id, const void *id, void **ret);
int32_t DllGetClassObject(const void *class_id, const void *id, void **ret)
{
	(void)class_id;
	static void *methods[] = { query, ignore, ignore, create, ignore };
	static void *factory = methods;
	return query(&factory, id, ret);
}
