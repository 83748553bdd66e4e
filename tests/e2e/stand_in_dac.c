// Takes the place of the runtime's DAC and misbehaves as FAULT says. It uses no libc, so any loader accepts it.
// Build: cc -shared -fPIC -nostdlib -DFAULT=CRASH_ON_LOAD -DVERSION='"@(#)Version ..."'
#ifndef FAULT
#define FAULT REFUSE
#define VERSION ""
#endif

enum fault {
	REFUSE,
	CRASH_ON_LOAD,
	CRASH_ON_CREATE,
	CRASH_ON_QUERY,
	HANG_ON_LOAD,
	HANG_ON_CREATE
};

#define E_FAIL ((int)0x80004005)

int DllMain(void *module, unsigned reason, void *reserved);
int CLRDataCreateInstance(const void *interface, void *target, void **ret);

const char version[] = VERSION;

static void misbehave(enum fault crash, enum fault hang)
{
	static const volatile enum fault fault = FAULT;
	if (fault == crash)
		__builtin_trap();
	while (fault == hang)
		;
}

__attribute__((constructor)) static void on_load(void)
{
	misbehave(CRASH_ON_LOAD, HANG_ON_LOAD);
}

int DllMain(void *module, unsigned reason, void *reserved)
{
	(void)module, (void)reason, (void)reserved;
	return 1;
}

int CLRDataCreateInstance(const void *interface, void *target, void **ret)
{
	static void *object_without_methods;
	(void)interface, (void)target;
	misbehave(CRASH_ON_CREATE, HANG_ON_CREATE);
	*ret = &object_without_methods;
	return FAULT == CRASH_ON_QUERY ? 0 : E_FAIL;
}
