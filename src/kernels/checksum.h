/* The constants of a block's checksum. docs/protection.md derives the tolerance. */
#ifndef UF_KERNELS_CHECKSUM_H
#define UF_KERNELS_CHECKSUM_H

#include "kernels/kernels.h"

/* One for each column of a block. Their sizes are distinct, in [1, 2), and their signs random, so that two
 * like errors do not cancel. This is a macro because a GPU needs the array in its own memory. */
#define UF_CHECKSUM_MULTIPLIERS                                                                              \
    -1.3217F, -1.0637F, -1.1959F, 1.3088F, -1.5806F, -1.6025F, -1.2318F, -1.4917F, 1.3479F, 1.8034F,         \
        1.0378F, 1.5129F, -1.1168F, 1.8825F, 1.4036F, -1.6390F, -1.0429F, -1.9399F, 1.4989F, 1.1387F,        \
        -1.2934F, -1.0336F, -1.6277F, 1.1076F, -1.6478F, -1.2980F, -1.9871F, 1.9203F, -1.7524F, -1.9544F,    \
        -1.3728F, 1.1263F, 1.9729F, 1.4511F, 1.7584F, 1.3817F, -1.6651F, 1.6545F, -1.4468F, -1.5278F,        \
        1.1578F, 1.8000F, -1.5504F, -1.6161F, 1.4775F, -1.8315F, 1.1701F, 1.7111F, -1.8563F, 1.3673F,        \
        -1.5612F, -1.0847F, -1.7683F, -1.0809F, -1.2261F, 1.1800F, -1.8270F, -1.0075F, 1.9779F, 1.6995F,     \
        -1.6957F, 1.1472F, 1.2792F, 1.7167F, -1.7941F, 1.2429F, 1.8453F, -1.4245F, -1.7849F, -1.4825F,       \
        -1.6807F, -1.7482F, 1.9509F, -1.8192F, -1.4718F, -1.0907F, 1.5701F, -1.2853F, 1.7741F, -1.5650F,     \
        1.5333F, -1.9936F, 1.1915F, 1.4662F, 1.3304F, 1.7630F, 1.2575F, 1.3995F, -1.7422F, 1.1016F,          \
        -1.8881F, 1.9660F, 1.6071F, 1.1526F, -1.4192F, -1.5025F, 1.1991F, -1.0117F, 1.8165F, 1.0272F,        \
        1.8531F, -1.9967F, -1.7800F, -1.5557F, 1.5442F, 1.7888F, -1.7222F, -1.6209F, 1.5197F, -1.5927F,      \
        -1.1638F, 1.1329F, -1.4338F, 1.9242F, -1.8108F, 1.3154F, 1.0549F, -1.8920F, 1.2199F, -1.6913F,       \
        -1.1233F, -1.9446F, -1.8679F, 1.2062F, -1.5866F, -1.6418F, -1.9074F, 1.7310F, 1.4311F, 1.4409F,      \
        1.4860F, 1.3505F, -1.0021F, 1.8719F, -1.3571F, 1.2103F, 1.2471F, 1.6125F, -1.0585F, -1.3931F,        \
        -1.8774F, 1.3788F, -1.8401F, 1.5084F, 1.1122F, 1.0756F, 1.2174F, -1.8615F, -1.3398F, -1.0966F,       \
        -1.9133F, 1.1740F, -1.0697F, -1.9342F, -1.5395F, -1.1835F, 1.2642F, -1.4558F, -1.3039F, -1.2878F,    \
        -1.9822F, 1.9023F, -1.5221F, -1.7278F, 1.6581F, 1.5742F, -1.1436F, -1.9596F, 1.3254F, -1.6326F,      \
        -1.6850F, 1.2513F, -1.7355F, 1.6757F, -1.9303F, -1.0178F, -1.0509F, 1.3347F, -1.0247F, -1.4605F,     \
        -1.3604F, -1.2378F, -1.8999F, 1.6706F, 1.5953F, 1.3894F, 1.2741F, -1.7061F, -1.4076F, 1.8356F,       \
        1.4148F, 1.2694F

#define UF_CHECKSUM_UNDERFLOW 1e-30F /* added to every tolerance */

/* What rounding may add to a block's checksum, for each unit of the input row's length. `squares` sums the
 * squares of the block's weights and bias. */
UF_SHARED float uf_checksum_tolerance(size_t depth, float squares) {
    const float deviations = 8, rounding = 0x1p-24F, multipliers_mean_square = 7.0F / 3;
    const float terms = (float)(depth + UF_BLOCK_ROUNDINGS);
    return deviations * rounding * sqrtf(terms * multipliers_mean_square * squares);
}

#endif
