/* Eight channels at a time: in AVX2, in NEON, or in plain C.
 *
 * `Sums` holds one 32-bit sum for each channel. `Partial` holds the same while products are being
 * added, in whatever form is quickest. `Filters` are four weights of each of the eight channels.
 * `offsets` undo the 128 that is added to unsigned lanes. */

typedef struct MAY_ALIAS { int32_t bias[8], mantissa[8], left[8], right[8]; } Scales;
typedef int16_t MAY_ALIAS Weight;

#if defined(__AVX2__)
#include <immintrin.h>

typedef __m256i Sums;

INLINE Sums load_sums(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
INLINE __m128i load_half(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
INLINE Sums larger_sums(Sums a, Sums b) { return _mm256_max_epi32(a, b); }

#ifdef VNNI
typedef __m256i Partial, Filters;

INLINE Partial no_products(const Integer *offsets) { return load_sums(offsets); }
INLINE Filters load_filters(const int8_t *from) { return load_sums(from); }

INLINE Partial add_products(Partial sums, Filters filters, const Lane *inputs, int dotted) {
    (void)dotted;
#ifdef __AVXVNNI__
    return _mm256_dpbusd_avx_epi32(sums, _mm256_set1_epi32(*(const Integer *)inputs), filters);
#else
    return _mm256_dpbusd_epi32(sums, _mm256_set1_epi32(*(const Integer *)inputs), filters);
#endif
}

INLINE Sums total(Partial sums, int dotted) {
    (void)dotted;
    return sums;
}
#else
typedef struct { __m256i part[2]; } Partial, Filters;

INLINE Partial no_products(const Integer *offsets) {
    (void)offsets;
    return (Partial){{_mm256_setzero_si256(), _mm256_setzero_si256()}};
}

INLINE Filters load_filters(const int8_t *from) {
    return (Filters){{_mm256_cvtepi8_epi16(load_half(from)), _mm256_cvtepi8_epi16(load_half(from + 16))}};
}

INLINE Partial add_products(Partial sums, Filters filters, const Lane *inputs, int dotted) {
    (void)dotted;
    const __m256i four = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)inputs));
    sums.part[0] = _mm256_add_epi32(sums.part[0], _mm256_madd_epi16(filters.part[0], four));
    sums.part[1] = _mm256_add_epi32(sums.part[1], _mm256_madd_epi16(filters.part[1], four));
    return sums;
}

INLINE Sums total(Partial sums, int dotted) {
    (void)dotted;
    return _mm256_permute4x64_epi64(_mm256_hadd_epi32(sums.part[0], sums.part[1]), 0xd8);
}
#endif

INLINE Sums no_sums(void) { return _mm256_setzero_si256(); }

INLINE Sums add_tap(Sums sums, const int8_t *inputs, int zero_point, const Weight *weights) {
    const __m128i lanes = _mm_cvtepi8_epi16(_mm_loadl_epi64((const __m128i *)inputs));
    const __m128i centred = _mm_sub_epi16(lanes, _mm_set1_epi16((short)zero_point));
    return _mm256_add_epi32(sums, _mm256_cvtepi16_epi32(_mm_mullo_epi16(centred, load_half(weights))));
}

INLINE void store_sums(int8_t *out, Sums sums, const Scales *scales, int zero_point) {
    const __m256i one = _mm256_set1_epi32(1), half = _mm256_set1_epi64x(1 << 30);
    const __m256i mantissa = load_sums(scales->mantissa), right = load_sums(scales->right);
    sums = _mm256_sllv_epi32(_mm256_add_epi32(sums, load_sums(scales->bias)), load_sums(scales->left));
    const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(sums, mantissa), half);
    const __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(sums, 32), _mm256_srli_epi64(mantissa, 32)), half);
    const __m256i high = _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_slli_epi64(odd, 1), 0xaa);
    /* Rounding the magnitude takes halves away from zero. */
    const __m256i nudge = _mm256_srli_epi32(_mm256_sllv_epi32(one, right), 1);
    const __m256i size = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), nudge), right);
    const __m256i scaled = _mm256_sign_epi32(size, high);
    const __m128i narrow = _mm_adds_epi16(
        _mm_packs_epi32(_mm256_castsi256_si128(scaled), _mm256_extracti128_si256(scaled, 1)),
        _mm_set1_epi16((short)zero_point));
    _mm_storel_epi64((__m128i *)out, _mm_packs_epi16(narrow, narrow));
}

#elif defined(__aarch64__)
#include <arm_neon.h>

typedef int32x4x2_t Sums;
typedef int32x4x4_t Partial;
typedef int8x16x2_t Filters;

INLINE Sums no_sums(void) { return (Sums){{vdupq_n_s32(0), vdupq_n_s32(0)}}; }
INLINE Filters load_filters(const int8_t *from) { return (Filters){{vld1q_s8(from), vld1q_s8(from + 16)}}; }

INLINE Partial no_products(const Integer *offsets) {
    (void)offsets;
    return (Partial){{vdupq_n_s32(0), vdupq_n_s32(0), vdupq_n_s32(0), vdupq_n_s32(0)}};
}

INLINE Sums larger_sums(Sums a, Sums b) {
    return (Sums){{vmaxq_s32(a.val[0], b.val[0]), vmaxq_s32(a.val[1], b.val[1])}};
}

INLINE int32x4_t dot_product(int32x4_t sums, int8x16_t a, int8x16_t b) {
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, a, b);
#else /* as assembly, so that one build also runs on the cores that lack it */
    __asm__ volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
#endif
}

INLINE Partial add_products(Partial sums, Filters filters, const Lane *inputs, int dotted) {
    const int8x16_t four = vreinterpretq_s8_u32(vdupq_n_u32(*(const Word *)inputs));
    if (dotted) {
        sums.val[0] = dot_product(sums.val[0], filters.val[0], four);
        sums.val[1] = dot_product(sums.val[1], filters.val[1], four);
        return sums;
    }
    sums.val[0] = vpadalq_s16(sums.val[0], vmull_s8(vget_low_s8(filters.val[0]), vget_low_s8(four)));
    sums.val[1] = vpadalq_s16(sums.val[1], vmull_high_s8(filters.val[0], four));
    sums.val[2] = vpadalq_s16(sums.val[2], vmull_s8(vget_low_s8(filters.val[1]), vget_low_s8(four)));
    sums.val[3] = vpadalq_s16(sums.val[3], vmull_high_s8(filters.val[1], four));
    return sums;
}

INLINE Sums total(Partial sums, int dotted) {
    if (dotted) return (Sums){{sums.val[0], sums.val[1]}};
    return (Sums){{vpaddq_s32(sums.val[0], sums.val[1]), vpaddq_s32(sums.val[2], sums.val[3])}};
}

INLINE Sums add_tap(Sums sums, const int8_t *inputs, int zero_point, const Weight *weights) {
    const int16x8_t centred = vsubl_s8(vld1_s8(inputs), vdup_n_s8((int8_t)zero_point));
    const int16x8_t lanes = vld1q_s16(weights);
    sums.val[0] = vmlal_s16(sums.val[0], vget_low_s16(centred), vget_low_s16(lanes));
    sums.val[1] = vmlal_high_s16(sums.val[1], centred, lanes);
    return sums;
}

INLINE int16x4_t scale_four(int32x4_t sums, const Scales *scales, int first) {
    const int32x4_t right = vnegq_s32(vld1q_s32(scales->right + first));
    sums = vshlq_s32(vaddq_s32(sums, vld1q_s32(scales->bias + first)), vld1q_s32(scales->left + first));
    sums = vqrdmulhq_s32(sums, vld1q_s32(scales->mantissa + first));
    /* The shift rounds halves up, so a negative value that is to be shifted first steps down. */
    return vqmovn_s32(vrshlq_s32(vsraq_n_s32(sums, vandq_s32(sums, right), 31), right));
}

INLINE void store_sums(int8_t *out, Sums sums, const Scales *scales, int zero_point) {
    const int16x8_t scaled = vcombine_s16(scale_four(sums.val[0], scales, 0), scale_four(sums.val[1], scales, 4));
    vst1_s8(out, vqmovn_s16(vqaddq_s16(scaled, vdupq_n_s16((int16_t)zero_point))));
}

#else
#define EACH_CHANNEL _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++)

typedef struct { int32_t of[8]; } Sums, Partial;
typedef const int8_t *Filters;

INLINE Sums no_sums(void) { return (Sums){{0}}; }
INLINE Filters load_filters(const int8_t *from) { return from; }

INLINE Sums total(Partial sums, int dotted) {
    (void)dotted;
    return sums;
}

INLINE Partial no_products(const Integer *offsets) {
    (void)offsets;
    return no_sums();
}

INLINE Sums larger_sums(Sums a, Sums b) {
    EACH_CHANNEL a.of[i] = most(a.of[i], b.of[i]);
    return a;
}

INLINE Partial add_products(Partial sums, Filters w, const Lane *x, int dotted) {
    (void)dotted;
    EACH_CHANNEL sums.of[i] += w[4 * i] * x[0] + w[4 * i + 1] * x[1] + w[4 * i + 2] * x[2] + w[4 * i + 3] * x[3];
    return sums;
}

INLINE Sums add_tap(Sums sums, const int8_t *inputs, int zero_point, const Weight *weights) {
    EACH_CHANNEL sums.of[i] += (inputs[i] - zero_point) * weights[i];
    return sums;
}

KERNEL void store_sums(int8_t *out, Sums sums, const Scales *scales, int zero_point) {
    for (int i = 0; i < 8; i++) {
        const int32_t sum = (int32_t)((uint32_t)sums.of[i] + (uint32_t)scales->bias[i]);
        const int32_t scaled = rescale(sum, scales->mantissa[i], scales->left[i], scales->right[i]);
        out[i] = (int8_t)(clamp(scaled, -128 - zero_point, 127 - zero_point) + zero_point);
    }
}
#endif
