/* The `Dots` of matmul.c, four columns at a time: in AVX2, in NEON, or in plain C. */

#define EACH_COLUMN _Pragma("GCC unroll 4") for (int c = 0; c < 4; c++)

#if defined(__AVX2__)
#include <immintrin.h>

INLINE void four_dots(Integer *sums, const Centred *columns, const Centred *row, int lanes) {
    __m256i partial[4];
    EACH_COLUMN partial[c] = _mm256_setzero_si256();
    for (int i = 0; i < lanes; i += 16) {
        const __m256i x = _mm256_loadu_si256((const __m256i *)(row + i));
        EACH_COLUMN partial[c] = _mm256_add_epi32(
            partial[c], _mm256_madd_epi16(x, _mm256_loadu_si256((const __m256i *)(columns + c * lanes + i))));
    }
    const __m256i halves =
        _mm256_hadd_epi32(_mm256_hadd_epi32(partial[0], partial[1]), _mm256_hadd_epi32(partial[2], partial[3]));
    _mm_storeu_si128((__m128i *)sums, _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

#elif defined(__aarch64__)
#include <arm_neon.h>

INLINE void four_dots(Integer *sums, const Centred *columns, const Centred *row, int lanes) {
    int32x4_t partial[4];
    EACH_COLUMN partial[c] = vdupq_n_s32(0);
    for (int i = 0; i < lanes; i += 16) {
        const int16x8_t low = vld1q_s16(row + i), high = vld1q_s16(row + i + 8);
        EACH_COLUMN {
            const int16x8_t first = vld1q_s16(columns + c * lanes + i), second = vld1q_s16(columns + c * lanes + i + 8);
            partial[c] = vmlal_high_s16(vmlal_s16(partial[c], vget_low_s16(low), vget_low_s16(first)), low, first);
            partial[c] = vmlal_high_s16(vmlal_s16(partial[c], vget_low_s16(high), vget_low_s16(second)), high, second);
        }
    }
    vst1q_s32(sums, vpaddq_s32(vpaddq_s32(partial[0], partial[1]), vpaddq_s32(partial[2], partial[3])));
}

#else
INLINE void four_dots(Integer *sums, const Centred *columns, const Centred *row, int lanes) {
    int32_t partial[4] = {0};
    UNROLL(4) for (int i = 0; i < lanes; i++) EACH_COLUMN partial[c] += row[i] * columns[c * lanes + i];
    EACH_COLUMN sums[c] = partial[c];
}
#endif

KERNEL void dots_vector(Integer *sums, const Centred *columns, const Centred *row, int count, int lanes) {
    for (int i = 0; i < count; i += 4) four_dots(sums + i, columns + i * lanes, row, lanes);
}
