// Packets on a Unix socket, each of which may carry a descriptor. Both calls go on after a signal.
#pragma once

#include "base/common.h"

/** @fd stays open, and may be -1. @flags are those of send(). */
bool packet_send(int socket, const void *data, size_t size, int fd, int flags);

/** As recv(). *@fd is the caller's, or -1 if none came. */
ssize_t packet_receive(int socket, void *data, size_t size, int *fd);
