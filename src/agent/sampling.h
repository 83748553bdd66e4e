// Sampling by bytes: the distance from one sample to the next is exponential, so every byte has the same chance.
#pragma once

#include "agent/protocol.h"

/** What an allocation of @size stands for if it was sampled. */
struct agent_amount sampling_weight(uint64_t size, uint64_t interval);

/** Advances *@random. */
int64_t sampling_distance(uint64_t *random, uint64_t interval);
