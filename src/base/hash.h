/* A quick 64-bit hash. Stored formats depend on its values, so it must never change. */
#pragma once

#include "base/util.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ hash >> 29;
}

static inline uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
	uint64_t hash = hash_mix(seed, length + 1);
	uint64_t word;
	size_t at = 0;

	for (; at + sizeof word <= length; at += sizeof word) {
		memcpy(&word, (const char *)bytes + at, sizeof word);
		/* Records are mostly zeros, which can be skipped: each word is mixed with its offset. */
		if (word)
			hash = hash_mix(hash + at, word);
	}
	word = 0;
	memcpy(&word, (const char *)bytes + at, length - at);
	return hash_mix(hash, word);
}

static inline uint64_t hash_string(uint64_t seed, const char *string)
{
	return hash_bytes(seed, string, strlen(string));
}
