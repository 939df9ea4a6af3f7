/* The part of ISA-L's header that the run-time uses. Distributions have no static ISA-L, and it needs an
 * assembler of its own, so the minimal build has these few functions instead. */
#ifndef UF_MINIMAL_ISAL_CRC_H
#define UF_MINIMAL_ISAL_CRC_H

/* CRC-32C, continued from `crc`, without a final inversion. */
unsigned crc32_iscsi(unsigned char *bytes, int size, unsigned crc);

#endif
