// Takes the place of the runtime's DAC, says whether it can open the file PATH, and exits.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION ""
#define PATH ""
#endif

const char version[] = VERSION;

__attribute__((constructor)) static void on_load(void)
{
	const char *outcome = open(PATH, O_RDONLY) < 0 ? "the file is out of reach" : "the file was opened";
	_exit(write(STDERR_FILENO, outcome, strlen(outcome)) < 0);
}
