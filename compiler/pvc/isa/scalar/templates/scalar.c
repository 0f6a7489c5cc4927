/* What the scalar kernels share: requantisation with one multiplication. */

/* For most channels, both of TFLite Micro's roundings are one addition, as in `rescale_small`.
 * A wide one has sums or shifts too large for that, and holds its plain shifts. */
typedef struct MAY_ALIAS {
    int32_t bias, mantissa, rounding;
    uint8_t left, right;
    int8_t towards_zero, is_wide;
} Scale;

#define UNROLLED _Pragma("GCC unroll 8")

/* Keeps a compiler from loading far ahead, which would cost it more registers than there are. */
#define SETTLE(value) __asm__ volatile("" : "+r"(value) : : "memory")

INLINE int32_t high_word(int32_t a, int32_t b) {
#ifdef __ARM_ARCH_6M__ /* it multiplies only to 32 bits; `b` is never negative */
    const int32_t a_high = a >> 16, b_high = b >> 16, a_low = (uint16_t)a, b_low = (uint16_t)b;
    const int32_t middle = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    return a_high * b_high + (middle >> 16) + (((uint16_t)middle + a_low * b_high) >> 16);
#else
    return (int32_t)((int64_t)a * b >> 32);
#endif
}

INLINE int8_t narrow_output(int32_t sum, Scale scale, int32_t zero_point) {
    const int32_t high = high_word((int32_t)((uint32_t)sum << scale.left), scale.mantissa);
    int32_t value = ((high + scale.rounding + (sum >> 31 & scale.towards_zero)) >> scale.right) + zero_point;
    if ((uint32_t)(value + 128) > 255) value = value >> 31 ^ 127;
    return (int8_t)value;
}

KERNEL int8_t wide_output(int32_t sum, const Scale *scale, int32_t zero_point) {
    const int32_t scaled = rescale(sum, scale->mantissa, scale->left, scale->right);
    return (int8_t)(clamp(scaled, -128 - zero_point, 127 - zero_point) + zero_point);
}

INLINE int8_t any_output(int32_t sum, const Scale *scale, int32_t zero_point) {
    return scale->is_wide ? wide_output(sum, scale, zero_point) : narrow_output(sum, *scale, zero_point);
}
