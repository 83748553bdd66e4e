// Keeps dac_host from reading this machine's files, which a target in a container could not read either.
#pragma once

/**
 * From now on, the calling process can open only the files of its descriptors @first to @last, and the system's
 * libraries. It needs no_new_privs. Without Landlock, which came with Linux 5.13, nothing changes.
 */
void dac_limit_reading(int first, int last);
