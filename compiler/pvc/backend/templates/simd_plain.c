/* The SIMD operations in plain C, for a processor that has none of the instruction sets above. */
#ifndef SIMD

#define HAS_DOT_PRODUCT 0     /* with one, `sum_products` takes two tiles at once */
#define MULTIPLIES_IN_PAIRS 0 /* whether it otherwise adds two products in 16 bits */

typedef int8_t Input; /* as it is staged */
typedef struct { int32_t of[8]; } Sums;
typedef const Scales *Scaling;
typedef const int8_t *TapPair; /* 16 weights of each of two taps */
typedef const uint8_t *Table;

#define LANES(value) Sums result; for (int i = 0; i < 8; i++) result.of[i] = (int32_t)(value); return result
#define BYTES(value) int8_t result[16]; for (int i = 0; i < 16; i++) result[i] = (int8_t)(value); return load_bytes(result)

/* `count` is a constant: 1, 2, 4, 8 or 16. */
INLINE void stage_values(Input *to, const int8_t *from, int count) { __builtin_memcpy(to, from, (size_t)count); }

INLINE Sums same_sums(int32_t value) { LANES(value); }
INLINE Sums load_sums(const void *from) { LANES(((const Integer *)from)[i]); }
INLINE void store_sums(void *to, Sums sums) { __builtin_memcpy(to, &sums, sizeof sums); }
INLINE Sums widen_half(Bytes bytes, int half) { LANES(bytes[8 * half + i]); }
INLINE Sums add_sums(Sums a, Sums b) { LANES((uint32_t)a.of[i] + (uint32_t)b.of[i]); }
INLINE Sums multiply_sums(Sums a, Sums b) { LANES((uint32_t)a.of[i] * (uint32_t)b.of[i]); }
INLINE Sums shift_sums(Sums a, int bits) { LANES(a.of[i] >> bits); }
INLINE Sums larger_sums(Sums a, Sums b) { LANES(most(a.of[i], b.of[i])); }
INLINE Bytes larger_bytes(Bytes a, Bytes b) { BYTES(most(a[i], b[i])); }
INLINE Bytes smaller_bytes(Bytes a, Bytes b) { BYTES(least(a[i], b[i])); }

INLINE Scaling load_scaling(const Scales *scales) { return scales; }

/* `quick` promises that each shift is to the right, and that negative results will saturate. */
KERNEL Sums rescale_sums(Sums sums, Scaling scales, int quick) {
    (void)quick;
    LANES(rescale(sums.of[i], scales->mantissa[i], scales->up[i], -scales->down[i]));
}

KERNEL Bytes narrow(Sums low, Sums high, int zero_point) {
    BYTES(clamp(i < 8 ? low.of[i & 7] : high.of[i & 7], -128 - zero_point, 127 - zero_point) + zero_point);
}

/* With their biases, for each of some patches and some tiles. */
INLINE void sum_products(Sums sums[4][2], const Input *patches[4], int pixels, Filters filters, int tiles, Method method) {
    (void)tiles, (void)method;
    const Scales *scales = scales_of(filters, 0);
    for (int pixel = 0; pixel < pixels; pixel++) {
        const int8_t *w = (const int8_t *)(scales + 1), *x = patches[pixel];
        Sums total = same_sums(0);
        for (int k = 0; k < filters.depth; k += 4, w += 32, x += 4)
            EACH(i, 8) total.of[i] += w[4 * i] * x[0] + w[4 * i + 1] * x[1] + w[4 * i + 2] * x[2] + w[4 * i + 3] * x[3];
        sums[pixel][0] = add_sums(total, load_sums(scales->bias));
    }
}

/* The sums of 16 channels of a depthwise convolution, in any order that suits. */
typedef struct { uint32_t of[16]; } TapSums;

INLINE TapPair load_taps(const int8_t *weights) { return weights; }

INLINE TapSums start_taps(const Scales *scales) {
    TapSums sums;
    for (int i = 0; i < 16; i++) sums.of[i] = (uint32_t)scales[i / 8].bias[i % 8];
    return sums;
}

/* The two products of a channel always sum within 16 bits. Without `both`, the second weights are zero. */
INLINE TapSums add_taps(TapSums sums, const Input *first, const Input *second, TapPair weights, int both) {
    for (int i = 0; i < 16; i++) sums.of[i] += (uint32_t)(first[i] * weights[i] + both * second[i] * weights[16 + i]);
    return sums;
}

INLINE Sums tap_total(TapSums sums, int half) { LANES(sums.of[8 * half + i]); }

#define TABLE_BYTES 16 /* that `look_up_bytes` takes */

INLINE Table load_table(const uint8_t *entries) { return entries; }

INLINE void look_up_bytes(int8_t *to, const int8_t *from, const Table *table) {
    for (int i = 0; i < TABLE_BYTES; i++) to[i] = (int8_t)(*table)[(uint8_t)from[i]];
}
#endif
