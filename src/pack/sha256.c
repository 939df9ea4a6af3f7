#include "pack/sha256.h"

#include <inttypes.h>
#include <stdio.h>

enum { WORDS = 8, ROUNDS = 64, BLOCK_WORDS = UF_SHA256_BLOCK / 4 };

/* The fractional parts of the cube roots of the first primes. */
static const uint32_t ROUND_CONSTANTS[ROUNDS] = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2};

static uint32_t rotated(uint32_t word, int by) {
    return word >> by | word << (32 - by);
}

static void add_block(uint32_t hash[WORDS], const uint8_t *block) {
    uint32_t w[ROUNDS];
    for (int t = 0; t < BLOCK_WORDS; t++, block += 4)
        w[t] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (int t = BLOCK_WORDS; t < ROUNDS; t++)
        w[t] = (rotated(w[t - 2], 17) ^ rotated(w[t - 2], 19) ^ w[t - 2] >> 10) + w[t - 7] +
               (rotated(w[t - 15], 7) ^ rotated(w[t - 15], 18) ^ w[t - 15] >> 3) + w[t - 16];
    uint32_t a = hash[0], b = hash[1], c = hash[2], d = hash[3], e = hash[4], f = hash[5], g = hash[6],
             h = hash[7];
    for (int t = 0; t < ROUNDS; t++) {
        const uint32_t t1 = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) +
                            ROUND_CONSTANTS[t] + w[t];
        const uint32_t t2 = (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
    }
    const uint32_t sums[WORDS] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < WORDS; i++)
        hash[i] += sums[i];
}

void uf_sha256(const uf_memory_range *parts, size_t count, char digits[UF_SHA256_LENGTH + 1]) {
    /* The fractional parts of their square roots. */
    uint32_t hash[WORDS] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                            0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
    uint64_t bits = 0;
    for (const uf_memory_range *part = parts; part < parts + count; bits += 8 * part++->size)
        for (size_t at = 0; at < part->size; at += UF_SHA256_BLOCK)
            add_block(hash, (const uint8_t *)part->start + at);
    uint8_t padding[UF_SHA256_BLOCK] = {0x80};
    for (size_t i = 0; i < sizeof bits; i++)
        padding[UF_SHA256_BLOCK - 1 - i] = (uint8_t)(bits >> 8 * i);
    add_block(hash, padding);
    for (size_t i = 0; i < WORDS; i++)
        snprintf(digits + 8 * i, 9, "%08" PRIx32, hash[i]);
}
