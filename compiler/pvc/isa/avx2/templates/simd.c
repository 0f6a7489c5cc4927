/* The SIMD operations in AVX2, with VNNI's dot product where the compiler has it. */
#if !defined(SIMD) && defined(__AVX2__)
#define SIMD
#include <immintrin.h>

#define MULTIPLIES_IN_PAIRS 0

#if defined(DOT) /* a test's own */
#elif defined(__AVXVNNI__)
#define DOT _mm256_dpbusd_avx_epi32
#elif defined(__AVX512VNNI__) && defined(__AVX512VL__)
#define DOT _mm256_dpbusd_epi32
#endif

typedef __m256i Sums;
typedef const Scales *Scaling;
typedef struct { __m256i low, high; } TapPair, TapSums; /* channels 0-3 and 8-11; 4-7 and 12-15 */

INLINE Sums same_sums(int32_t value) { return _mm256_set1_epi32(value); }
INLINE Sums load_sums(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
INLINE void store_sums(void *to, Sums sums) { _mm256_storeu_si256((__m256i *)to, sums); }
INLINE Sums add_sums(Sums a, Sums b) { return _mm256_add_epi32(a, b); }
INLINE Sums multiply_sums(Sums a, Sums b) { return _mm256_mullo_epi32(a, b); }
INLINE Sums shift_sums(Sums a, int bits) { return _mm256_srav_epi32(a, same_sums(bits)); }
INLINE Sums larger_sums(Sums a, Sums b) { return _mm256_max_epi32(a, b); }
INLINE Bytes larger_bytes(Bytes a, Bytes b) { return (Bytes)_mm_max_epi8((__m128i)a, (__m128i)b); }
INLINE Bytes smaller_bytes(Bytes a, Bytes b) { return (Bytes)_mm_min_epi8((__m128i)a, (__m128i)b); }
INLINE __m256i load_widened(const int8_t *from) { return _mm256_cvtepi8_epi16((__m128i)load_bytes(from)); }

INLINE Sums widen_half(Bytes bytes, int half) {
    return _mm256_cvtepi8_epi32(half ? _mm_unpackhi_epi64((__m128i)bytes, (__m128i)bytes) : (__m128i)bytes);
}

/* `count` bytes, which is a constant. */
INLINE __m128i load_some(const int8_t *from, int count) {
    int64_t first = 0;
    if (count == 16) return (__m128i)load_bytes(from);
    __builtin_memcpy(&first, from, (size_t)count);
    return _mm_set_epi64x(0, first);
}

#ifdef DOT
#define HAS_DOT_PRODUCT 1
#define BIAS unsigned_bias
typedef uint8_t Input; /* plus 128 */

INLINE void stage_values(Input *to, const int8_t *from, int count) {
    const __m128i values = _mm_xor_si128(load_some(from, count), _mm_set1_epi8(-128));
    __builtin_memcpy(to, &values, (size_t)count);
}

INLINE __m256i load_inputs(const Input *from) { return _mm256_cvtepu8_epi16((__m128i)load_bytes(from)); }

INLINE void sum_products(Sums sums[4][2], const Input *patches[4], int pixels, Filters filters, int tiles, Method method) {
    (void)method;
    EACH(t, tiles) EACH(i, pixels) sums[i][t] = load_sums(scales_of(filters, t)->BIAS);
    for (ptrdiff_t k = 0; k < filters.depth; k += 4) {
        EACH(i, pixels) {
            int32_t four;
            __builtin_memcpy(&four, patches[i] + k, sizeof four);
            EACH(t, tiles) sums[i][t] = DOT(sums[i][t], same_sums(four), load_sums((const int8_t *)(scales_of(filters, t) + 1) + 8 * k));
        }
    }
}
#else
#define HAS_DOT_PRODUCT 0
#define BIAS bias
typedef int16_t MAY_ALIAS Input;

INLINE void stage_values(Input *to, const int8_t *from, int count) {
    const __m128i few = _mm_cvtepi8_epi16(load_some(from, count));
    if (count == 16) store_sums(to, load_widened(from));
    else __builtin_memcpy(to, &few, 2 * (size_t)count);
}

INLINE __m256i load_inputs(const Input *from) { return load_sums(from); }

/* Each channel has two partial sums, so a register holds four channels. */
INLINE void sum_products(Sums sums[4][2], const Input *patches[4], int pixels, Filters filters, int tiles, Method method) {
    (void)tiles, (void)method;
    const Scales *scales = scales_of(filters, 0);
    const int8_t *weights = (const int8_t *)(scales + 1);
    __m256i partial[4][2];
    EACH(i, pixels) EACH(h, 2) partial[i][h] = _mm256_cvtepu32_epi64((__m128i)load_bytes(scales->bias + 4 * h));
    ptrdiff_t k = 0;
    do EACH(step, pixels == 1 ? 2 : 1) {
        const __m256i w[2] = {load_widened(weights + 8 * k), load_widened(weights + 8 * k + 16)};
        EACH(i, pixels) {
            int64_t four;
            __builtin_memcpy(&four, patches[i] + k, sizeof four);
            EACH(h, 2) partial[i][h] = add_sums(partial[i][h], _mm256_madd_epi16(w[h], _mm256_set1_epi64x(four)));
        }
        k += 4;
    } while (k < filters.depth);
    EACH(i, pixels) {
        const __m256 a = _mm256_castsi256_ps(partial[i][0]), b = _mm256_castsi256_ps(partial[i][1]);
        const Sums mixed = add_sums(_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88)), _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd)));
        sums[i][0] = _mm256_permute4x64_epi64(mixed, 0xd8);
    }
}
#endif

INLINE Scaling load_scaling(const Scales *scales) { return scales; }

INLINE Sums rescale_sums(Sums sums, Scaling scales, int quick) {
    const __m256i mantissa = load_sums(scales->mantissa), down = load_sums(scales->down);
    if (!quick) sums = _mm256_sllv_epi32(sums, load_sums(scales->up));
    __m256i even = _mm256_mul_epi32(sums, mantissa);
    __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32(sums, 0xf5), _mm256_shuffle_epi32(mantissa, 0xf5));
    if (quick) { /* the top 32 bits have had one bit of the shift already */
        even = _mm256_shuffle_epi32(_mm256_add_epi64(even, load_sums(scales->halves)), 0xf5);
        odd = _mm256_add_epi64(odd, load_sums(scales->halves + 4));
        return _mm256_srav_epi32(_mm256_blend_epi32(even, odd, 0xaa), _mm256_xor_si256(down, same_sums(-1)));
    }
    const __m256i half = _mm256_set1_epi64x(1 << 30), right = _mm256_abs_epi32(down);
    even = _mm256_srli_epi64(_mm256_add_epi64(even, half), 31);
    odd = _mm256_slli_epi64(_mm256_add_epi64(odd, half), 1);
    const __m256i high = _mm256_blend_epi32(even, odd, 0xaa);
    /* Rounding the magnitude takes halves away from zero. */
    const __m256i nudge = _mm256_srli_epi32(_mm256_sllv_epi32(same_sums(1), right), 1);
    return _mm256_sign_epi32(_mm256_srlv_epi32(add_sums(_mm256_abs_epi32(high), nudge), right), high);
}

INLINE Bytes narrow(Sums low, Sums high, int zero_point) {
    const __m256i both = _mm256_adds_epi16(_mm256_packs_epi32(low, high), _mm256_set1_epi16((short)zero_point));
    return (Bytes)_mm_shuffle_epi32(_mm_packs_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)), 0xd8);
}

INLINE TapPair interleaved(__m256i a, __m256i b) { return (TapPair){_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)}; }
INLINE TapPair load_taps(const int8_t *weights) { return interleaved(load_widened(weights), load_widened(weights + 16)); }

INLINE Sums tap_total(TapSums sums, int half) {
    return half ? _mm256_permute2x128_si256(sums.low, sums.high, 0x31) : _mm256_permute2x128_si256(sums.low, sums.high, 0x20);
}

INLINE TapSums start_taps(const Scales *scales) {
    const TapSums in_order = {load_sums(scales[0].BIAS), load_sums(scales[1].BIAS)};
    return (TapSums){tap_total(in_order, 0), tap_total(in_order, 1)};
}

INLINE TapSums add_taps(TapSums sums, const Input *first, const Input *second, TapPair weights, int both) {
    const TapPair inputs = interleaved(load_inputs(first), load_inputs(both ? second : first));
    return (TapSums){add_sums(sums.low, _mm256_madd_epi16(inputs.low, weights.low)),
                     add_sums(sums.high, _mm256_madd_epi16(inputs.high, weights.high))};
}

#define TABLE_BYTES 32

/* In each half of the table, 16 entries at a time, each as its difference from the 16 before. */
typedef struct { __m256i rows[16]; } Table;

INLINE Table load_table(const uint8_t *entries) {
    Table table;
    EACH(i, 16) {
        const Bytes row = load_bytes(entries + 16 * i) ^ (i % 8 ? load_bytes(entries + 16 * i - 16) : same_bytes(0));
        table.rows[i] = _mm256_broadcastsi128_si256((__m128i)row);
    }
    return table;
}

/* A shuffle gives zero for a negative index, so each byte collects the differences up to its own. */
INLINE void look_up_bytes(int8_t *to, const int8_t *from, const Table *table) {
    const __m256i values = load_sums(from);
    __m256i index = _mm256_and_si256(values, _mm256_set1_epi8(127)), found[2] = {same_sums(0), same_sums(0)};
    EACH(i, 8) {
        EACH(h, 2) found[h] = _mm256_xor_si256(found[h], _mm256_shuffle_epi8(table->rows[8 * h + i], index));
        index = _mm256_subs_epi8(index, _mm256_set1_epi8(16));
    }
    store_sums(to, _mm256_blendv_epi8(found[0], found[1], values));
}
#endif
