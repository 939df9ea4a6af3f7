/* The part of ISA-L's header that the run-time uses: GF(2^8), modulo x^8 + x^4 + x^3 + x^2 + 1. */
#ifndef UF_MINIMAL_ISAL_ERASURE_CODE_H
#define UF_MINIMAL_ISAL_ERASURE_CODE_H

unsigned char gf_mul(unsigned char a, unsigned char b);
unsigned char gf_inv(unsigned char a);

/* Destroys `matrix`. Returns 0, or -1 if it is singular. */
int gf_invert_matrix(unsigned char *matrix, unsigned char *inverse, int order);

/* Makes 32 bytes of table for each entry of a matrix of [rows, columns]. */
void ec_init_tables(int columns, int rows, unsigned char *matrix, unsigned char *tables);

/* Adds `data`, times each entry of one column, to the sum of that entry's row. */
void ec_encode_data_update(int size, int columns, int rows, int column, unsigned char *tables,
                           unsigned char *data, unsigned char **sums);

#endif
