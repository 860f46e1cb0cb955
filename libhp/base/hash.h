/* A 128-bit hash. It protects against accidental collisions, but not against attackers. */
#ifndef HP_BASE_HASH_H
#define HP_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

struct hp_hash {
	uint64_t low, high;
};

static inline uint64_t hp_hash_mix(uint64_t value)
{
	for (int round = 0; round < 2; round++)
		value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
	return value ^ value >> 29;
}

static inline void hp_hash_add(struct hp_hash *hash, uint64_t value)
{
	uint64_t low = hp_hash_mix((hash->low ^ value) + 1) + hash->high;

	hash->high = hp_hash_mix(hash->high + value) ^ hash->low;
	hash->low = low;
}

static inline void hp_hash_bytes(struct hp_hash *hash, const unsigned char *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		hp_hash_add(hash, bytes[i]);
}

#endif
