#include <stdint.h>
#include <string.h>

#include "minimal/isa-l/crc.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#define HAS_INSTRUCTION __builtin_cpu_supports("sse4.2")
#define CRC_OF_WORD _mm_crc32_u64
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define WITH_INSTRUCTION
#define HAS_INSTRUCTION 1
#define CRC_OF_WORD __crc32cd
#endif

enum { WORD = 8 };

static uint32_t add_byte(uint32_t crc, uint8_t byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++)
        crc = crc >> 1 ^ (0x82F63B78 & -(crc & 1));
    return crc;
}

#ifdef CRC_OF_WORD
WITH_INSTRUCTION static uint32_t add_words_by_instruction(uint32_t crc, const uint8_t *bytes, int words) {
    for (uint64_t word; words--; bytes += WORD) {
        memcpy(&word, bytes, WORD);
        crc = (uint32_t)CRC_OF_WORD(crc, word);
    }
    return crc;
}
#endif

/* "Slicing by 8". The tables take less time to make than two kilobytes take bit by bit. */
static uint32_t add_words_by_tables(uint32_t crc, const uint8_t *bytes, int words) {
    uint32_t tables[WORD][256];
    for (int i = 0; i < 256; i++)
        tables[0][i] = add_byte(0, (uint8_t)i);
    for (int later = 1; later < WORD; later++)
        for (int i = 0; i < 256; i++)
            tables[later][i] = tables[later - 1][i] >> 8 ^ tables[0][tables[later - 1][i] & 255];
    for (; words--; bytes += WORD) {
        uint32_t next = 0;
#pragma GCC unroll 8
        for (int i = 0; i < WORD; i++)
            next ^= tables[WORD - 1 - i][bytes[i] ^ (i < 4 ? crc >> 8 * i & 255 : 0)];
        crc = next;
    }
    return crc;
}

unsigned crc32_iscsi(unsigned char *bytes, int size, unsigned crc) {
    int done = 0;
#ifdef CRC_OF_WORD
    if (HAS_INSTRUCTION) {
        crc = add_words_by_instruction(crc, bytes, size / WORD);
        done = size / WORD * WORD;
    }
#endif
    if (size - done >= 1024) {
        crc = add_words_by_tables(crc, bytes, size / WORD);
        done = size / WORD * WORD;
    }
    while (done < size)
        crc = add_byte(crc, bytes[done++]);
    return crc;
}
