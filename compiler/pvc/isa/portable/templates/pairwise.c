/* For squared differences and quotients. */

INLINE int32_t squared(int32_t value) { return value * value; }

/* For each number below 256: its reciprocal, once it is shifted to lie between 1 and 2, and its bits. */
typedef struct MAY_ALIAS { int32_t reciprocal, bits; } Divisor;

KERNEL int32_t quotient(int32_t a, int32_t b, const void *table, int32_t mantissa, int exponent) {
    const Divisor *numbers = table;
    if (b < 0) a = -a, b = -b;
    const Divisor divisor = numbers[most(b, 1)];
    const int headroom = 31 - numbers[a < 0 ? ~a : a].bits;
    const int32_t exact = high_multiply(high_multiply((int32_t)((uint32_t)a << headroom), divisor.reciprocal), mantissa);
    const int shift = divisor.bits - 1 + headroom - exponent;
    return shift < 32 ? shift_right(exact, shift) : (exact >> (shift - 32)) + (exact >= 0); /* as TFLite Micro */
}
