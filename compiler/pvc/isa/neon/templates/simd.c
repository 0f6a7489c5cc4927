/* The SIMD operations in NEON, for 64-bit and 32-bit Arm. */
#if !defined(SIMD) && defined(__ARM_NEON)
#define SIMD
#include <arm_neon.h>

#define MULTIPLIES_IN_PAIRS 1

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#define HAS_DOT_PRODUCT 1
#define DOT(sums, filters, inputs, lane) sums = vdotq_laneq_s32(sums, filters, inputs, lane)
#elif defined(__aarch64__) && defined(ASK_THE_SYSTEM)
#include <sys/auxv.h>
#define HAS_DOT_PRODUCT (getauxval(AT_HWCAP) & 1ul << 20) /* HWCAP_ASIMDDP */
/* As assembly, so that one build also runs on the cores that lack it. */
#define DOT(sums, filters, inputs, lane) \
    __asm__ volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums) : "w"(filters), "w"(inputs))
#else
#define HAS_DOT_PRODUCT 0
#endif

#ifdef __aarch64__
#define PIXELS_IN_REGISTERS 4
/* Keeps a pointer apart from its neighbours, so that its loads also advance it. */
#define OWN_REGISTER(pointer) __asm__("" : "+r"(pointer))
INLINE int8x16x4_t load_four(const int8_t *from) { return vld1q_s8_x4(from); }
#else
#define PIXELS_IN_REGISTERS 2
#define OWN_REGISTER(pointer)
#define vaddw_high_s16(sums, a) vaddw_s16(sums, vget_high_s16(a))
#define vmovl_high_s8(a) vmovl_s8(vget_high_s8(a))
#define vmovl_high_s16(a) vmovl_s16(vget_high_s16(a))
#define vqmovn_high_s16(low, a) vcombine_s8(low, vqmovn_s16(a))
#define vqmovn_high_s32(low, a) vcombine_s16(low, vqmovn_s32(a))

INLINE int32x4_t vpaddq_s32(int32x4_t a, int32x4_t b) {
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)), vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

INLINE int8x16x4_t load_four(const int8_t *from) {
    return (int8x16x4_t){{vld1q_s8(from), vld1q_s8(from + 16), vld1q_s8(from + 32), vld1q_s8(from + 48)}};
}
#endif

typedef int8_t Input;
typedef struct { int32x4_t low, high; } Sums;
typedef struct { Sums mantissa, down; const Scales *scales; } Scaling;
typedef struct { int8x16_t first, second; } TapPair;
typedef struct { Sums half[2]; } TapSums;

#define BOTH(operation, a, b) (Sums){operation((a).low, (b).low), operation((a).high, (b).high)}

INLINE int8x8_t half_of(int8x16_t bytes, int half) { return half ? vget_high_s8(bytes) : vget_low_s8(bytes); }
INLINE void stage_values(Input *to, const int8_t *from, int count) { __builtin_memcpy(to, from, (size_t)count); }

INLINE Sums same_sums(int32_t value) { return (Sums){vdupq_n_s32(value), vdupq_n_s32(value)}; }
INLINE Sums load_sums(const void *from) { return (Sums){vld1q_s32(from), vld1q_s32((const int32_t *)from + 4)}; }
INLINE void store_sums(void *to, Sums sums) { vst1q_s32(to, sums.low), vst1q_s32((int32_t *)to + 4, sums.high); }
INLINE Sums add_sums(Sums a, Sums b) { return BOTH(vaddq_s32, a, b); }
INLINE Sums multiply_sums(Sums a, Sums b) { return BOTH(vmulq_s32, a, b); }
INLINE Sums shift_sums(Sums a, int bits) { return BOTH(vshlq_s32, a, same_sums(-bits)); }
INLINE Sums larger_sums(Sums a, Sums b) { return BOTH(vmaxq_s32, a, b); }
INLINE Bytes larger_bytes(Bytes a, Bytes b) { return (Bytes)vmaxq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE Bytes smaller_bytes(Bytes a, Bytes b) { return (Bytes)vminq_s8((int8x16_t)a, (int8x16_t)b); }

INLINE Sums widen_half(Bytes bytes, int half) {
    const int16x8_t wide = half ? vmovl_high_s8((int8x16_t)bytes) : vmovl_s8(vget_low_s8((int8x16_t)bytes));
    return (Sums){vmovl_s16(vget_low_s16(wide)), vmovl_high_s16(wide)};
}

INLINE Scaling load_scaling(const Scales *scales) {
    return (Scaling){load_sums(scales->mantissa), load_sums(scales->down), scales};
}

/* The shift rounds halves up, so a negative value that is to be shifted first steps down. */
INLINE int32x4_t step_down(int32x4_t value, int32x4_t down) { return vsraq_n_s32(value, vandq_s32(value, down), 31); }

INLINE Sums rescale_sums(Sums sums, Scaling scaling, int quick) {
    if (!quick) sums = BOTH(vshlq_s32, sums, load_sums(scaling.scales->up));
    sums = BOTH(vqrdmulhq_s32, sums, scaling.mantissa);
    if (!quick) sums = BOTH(step_down, sums, scaling.down);
    return BOTH(vrshlq_s32, sums, scaling.down);
}

INLINE int16x8_t to_16_bits(Sums sums, int zero_point) {
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(sums.low), sums.high), vdupq_n_s16((int16_t)zero_point));
}

INLINE Bytes narrow(Sums low, Sums high, int zero_point) {
    return (Bytes)vqmovn_high_s16(vqmovn_s16(to_16_bits(low, zero_point)), to_16_bits(high, zero_point));
}

#ifdef DOT
#define DOT_EIGHT(sums, filters, inputs, first, second) do { \
    DOT((sums).low, (filters).val[0], inputs, first); DOT((sums).high, (filters).val[1], inputs, first); \
    DOT((sums).low, (filters).val[2], inputs, second); DOT((sums).high, (filters).val[3], inputs, second); \
} while (0)

/* One load brings 16 inputs of a patch, and each `sdot` takes four of them by their lane. */
INLINE void sum_dots(Sums sums[4][2], const Input *patches[4], int pixels, Filters filters, int tiles) {
    const int8_t *weights[2];
    int8x16_t inputs[4];
    EACH(t, tiles) {
        weights[t] = (const int8_t *)(scales_of(filters, t) + 1);
        EACH(i, pixels) sums[i][t] = load_sums(scales_of(filters, t)->bias);
    }
    for (int left = (filters.depth + 7) >> 3;; left -= 2) {
        EACH(i, pixels) {
            inputs[i] = vld1q_s8(patches[i]);
            patches[i] += 16;
            OWN_REGISTER(patches[i]);
        }
        EACH(t, tiles) {
            const int8x16x4_t eight = load_four(weights[t]);
            weights[t] += 64;
            OWN_REGISTER(weights[t]);
            EACH(i, pixels) DOT_EIGHT(sums[i][t], eight, inputs[i], 0, 1);
        }
        if (left == 1) break;
        EACH(t, tiles) {
            const int8x16x4_t eight = load_four(weights[t]);
            weights[t] += 64;
            OWN_REGISTER(weights[t]);
            EACH(i, pixels) DOT_EIGHT(sums[i][t], eight, inputs[i], 2, 3);
        }
        if (left == 2) break;
    }
}
#endif

/* Eight inputs of a patch. Two products share 16 bits, unless they could overflow them. */
INLINE void add_pairs(int32x4_t partial[4], const Input **patch, int8x16x4_t w, int apart) {
    int16x8_t products[4];
#ifdef __aarch64__
    if (!apart) { /* compilers would start on the next patch too soon, and run out of registers */
        __asm__ volatile(
            "ld2r {v30.4s, v31.4s}, [%[patch]], #8\n"
            "smull %4.8h, %[a].8b, v30.8b\n smull2 %5.8h, %[a].16b, v30.16b\n"
            "smull %6.8h, %[b].8b, v30.8b\n smull2 %7.8h, %[b].16b, v30.16b\n"
            "smlal %4.8h, %[c].8b, v31.8b\n smlal2 %5.8h, %[c].16b, v31.16b\n"
            "smlal %6.8h, %[d].8b, v31.8b\n smlal2 %7.8h, %[d].16b, v31.16b\n"
            "sadalp %0.4s, %4.8h\n sadalp %1.4s, %5.8h\n sadalp %2.4s, %6.8h\n sadalp %3.4s, %7.8h"
            : "+w"(partial[0]), "+w"(partial[1]), "+w"(partial[2]), "+w"(partial[3]), "=&w"(products[0]),
              "=&w"(products[1]), "=&w"(products[2]), "=&w"(products[3]), [patch] "+r"(*patch)
            : [a] "w"(w.val[0]), [b] "w"(w.val[1]), [c] "w"(w.val[2]), [d] "w"(w.val[3])
            : "v30", "v31"); /* it reads only what an earlier call has staged */
        return;
    }
#endif
    const int32x2_t words = vreinterpret_s32_s8(vld1_s8(*patch));
    const int8x8_t a = vreinterpret_s8_s32(vdup_lane_s32(words, 0)), b = vreinterpret_s8_s32(vdup_lane_s32(words, 1));
    *patch += 8;
    EACH(j, 4) products[j] = vmull_s8(half_of(w.val[j / 2], j & 1), a);
    if (apart) EACH(j, 4) partial[j] = vpadalq_s16(partial[j], products[j]), products[j] = vdupq_n_s16(0);
    EACH(j, 4) products[j] = vmlal_s8(products[j], half_of(w.val[2 + j / 2], j & 1), b);
    EACH(j, 4) partial[j] = vpadalq_s16(partial[j], products[j]);
}

/* Each channel has two partial sums, so a register holds two channels. */
INLINE void sum_pairs(Sums sums[][2], const Input **patches, int pixels, Filters filters, int apart) {
    const Scales *scales = scales_of(filters, 0);
    const int8_t *weights = (const int8_t *)(scales + 1), *end = weights + ((filters.depth + 7) >> 3) * 64;
    int32x4_t partial[PIXELS_IN_REGISTERS][4];
    EACH(i, pixels) EACH(j, 4) partial[i][j] = vreinterpretq_s32_u64(vmovl_u32(vld1_u32((const uint32_t *)scales->bias + 2 * j)));
    do {
        const int8x16x4_t eight = load_four(weights);
        weights += 64;
        OWN_REGISTER(weights);
        EACH(i, pixels) add_pairs(partial[i], &patches[i], eight, apart);
    } while (weights != end);
    EACH(i, pixels) sums[i][0] = (Sums){vpaddq_s32(partial[i][0], partial[i][1]), vpaddq_s32(partial[i][2], partial[i][3])};
}

INLINE void sum_products(Sums sums[4][2], const Input *patches[4], int pixels, Filters filters, int tiles, Method method) {
    (void)tiles;
#ifdef DOT
    if (method == BY_DOTS) {
        sum_dots(sums, patches, pixels, filters, tiles);
        return;
    }
#endif
    const int some = least(pixels, PIXELS_IN_REGISTERS);
    EACH(pass, pixels / some) sum_pairs(sums + pass * some, patches + pass * some, some, filters, method == SINGLY);
}

INLINE TapPair load_taps(const int8_t *weights) { return (TapPair){vld1q_s8(weights), vld1q_s8(weights + 16)}; }
INLINE TapSums start_taps(const Scales *scales) { return (TapSums){{load_sums(scales[0].bias), load_sums(scales[1].bias)}}; }
INLINE Sums tap_total(TapSums sums, int half) { return sums.half[half]; }

INLINE TapSums add_taps(TapSums sums, const Input *first, const Input *second, TapPair weights, int both) {
    const int8x16_t a = vld1q_s8(first), b = both ? vld1q_s8(second) : a;
    int16x8_t products[2];
#ifdef __aarch64__ /* GCC would keep a copy of each low half */
    __asm__("smull %0.8h, %2.8b, %3.8b\n smull2 %1.8h, %2.16b, %3.16b" : "=&w"(products[0]), "=w"(products[1]) : "w"(a), "w"(weights.first));
    if (both) __asm__("smlal %0.8h, %2.8b, %3.8b\n smlal2 %1.8h, %2.16b, %3.16b" : "+&w"(products[0]), "+w"(products[1]) : "w"(b), "w"(weights.second));
#else
    EACH(h, 2) products[h] = vmull_s8(half_of(a, h), half_of(weights.first, h));
    if (both) EACH(h, 2) products[h] = vmlal_s8(products[h], half_of(b, h), half_of(weights.second, h));
#endif
    EACH(h, 2) sums.half[h] = (Sums){vaddw_s16(sums.half[h].low, vget_low_s16(products[h])), vaddw_high_s16(sums.half[h].high, products[h])};
    return sums;
}

#define TABLE_BYTES 16

#ifdef __aarch64__
typedef struct { int8x16x4_t first, second, third, fourth; } Table;

INLINE Table load_table(const uint8_t *entries) {
    const int8_t *from = (const int8_t *)entries;
    return (Table){load_four(from), load_four(from + 64), load_four(from + 128), load_four(from + 192)};
}

/* Each `tbx` fills in the bytes whose index falls in its quarter of the table. */
INLINE void look_up_bytes(int8_t *to, const int8_t *from, const Table *table) {
    const uint8x16_t index = vreinterpretq_u8_s8(vld1q_s8(from));
    int8x16_t found = vqtbl4q_s8(table->first, index);
    found = vqtbx4q_s8(found, table->second, veorq_u8(index, vdupq_n_u8(64)));
    found = vqtbx4q_s8(found, table->third, veorq_u8(index, vdupq_n_u8(128)));
    vst1q_s8(to, vqtbx4q_s8(found, table->fourth, veorq_u8(index, vdupq_n_u8(192))));
}
#else /* whose registers cannot hold a table */
typedef const uint8_t *Table;

INLINE Table load_table(const uint8_t *entries) { return entries; }

INLINE void look_up_bytes(int8_t *to, const int8_t *from, const Table *table) {
    EACH(i, TABLE_BYTES) to[i] = (int8_t)(*table)[(uint8_t)from[i]];
}
#endif
#endif
