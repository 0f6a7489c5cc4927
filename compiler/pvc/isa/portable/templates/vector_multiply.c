/* The two halves of `convolve` in C. */

#if defined(VNNI)
#define PATCHES_AT_ONCE 8
#elif defined(__AVX2__) || defined(__aarch64__)
#define PATCHES_AT_ONCE 4
#else
#define PATCHES_AT_ONCE 1
#endif

#if defined(__ARM_FEATURE_DOTPROD) && defined(__aarch64__)
#define HAS_DOT_PRODUCT 1
#elif defined(__aarch64__) && defined(ASK_THE_SYSTEM)
#include <sys/auxv.h>
#define HAS_DOT_PRODUCT (getauxval(AT_HWCAP) & 1ul << 20) /* HWCAP_ASIMDDP */
#else
#define HAS_DOT_PRODUCT 0
#endif

INLINE void widen_run(Lane *restrict to, const int8_t *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = (Lane)(from[i] + ((Lane)-1 > 0 ? 128 : 0));
}

/* In pieces of `size` bytes. The last piece overlaps the one before it. */
INLINE void widen_runs(uint8_t *to, const int8_t *from, int pixels, Run run, int size) {
    for (; pixels; pixels--, to += run.to_step, from += run.from_step) {
        for (int i = 0; i < run.channels - size; i += size) widen_run((Lane *)to + i, from + i, size);
        widen_run((Lane *)to + run.channels - size, from + run.channels - size, size);
    }
}

KERNEL void gather_vector(void *to, const int8_t *from, int pixels, const Run *run) {
    if (run->channels >= 16) widen_runs(to, from, pixels, *run, 16);
    else if (run->channels >= 8) widen_runs(to, from, pixels, *run, 8);
    else if (run->channels == 3) widen_runs(to, from, pixels, (Run){run->from_step, run->to_step, 3}, 3);
    else if (run->channels == 1) widen_runs(to, from, pixels, (Run){run->from_step, run->to_step, 1}, 1);
    else widen_runs(to, from, pixels, *run, 2);
}

#define EACH_PATCH _Pragma("GCC unroll 8") for (int i = 0; i < count; i++)

INLINE void multiply_patches(Sums *sums, int count, const Lane *patch, const Integer *offsets, int depth, int dotted) {
    const int8_t *filter = (const int8_t *)(offsets + 8);
    Partial partial[PATCHES_AT_ONCE];
    EACH_PATCH partial[i] = no_products(offsets);
    for (const Lane *end = patch + depth; patch != end; patch += 4, filter += 32) {
        const Filters filters = load_filters(filter);
        EACH_PATCH partial[i] = add_products(partial[i], filters, patch + i * depth, dotted);
    }
    EACH_PATCH sums[i] = total(partial[i], dotted);
}

INLINE void multiply_tiles(const Gemm *gemm, int dotted) {
    const Convolution layer = *gemm->layer;
    const int kept = gemm->kept, patches = gemm->pixels * layer.positions;
    for (int tile = 0; tile < gemm->tiles; tile++) {
        const Scales *scales = (const Scales *)(gemm->filters + tile * layer.tile_bytes);
        const Integer *offsets = (const Integer *)(scales + 1);
        const Lane *patch = gemm->patches;
        int8_t *out = gemm->out + 8 * tile, all[8];
        Sums sums[PATCHES_AT_ONCE], largest = no_sums();
        for (int left = patches, position = 0, count; left; left -= count, patch += count * layer.depth) {
            enum { MOST = PATCHES_AT_ONCE, SOME = MOST > 4 ? 3 : 1 };
            count = left >= MOST ? MOST : left >= SOME ? SOME : 1;
            if (count == 1) multiply_patches(sums, 1, patch, offsets, layer.depth, dotted);
            else if (count == SOME) multiply_patches(sums, SOME, patch, offsets, layer.depth, dotted);
            else multiply_patches(sums, MOST, patch, offsets, layer.depth, dotted);
            for (int i = 0; i < count; i++) {
                largest = position ? larger_sums(largest, sums[i]) : sums[i];
                if (++position < layer.positions) continue;
                store_sums(kept == 8 ? out : all, largest, scales, layer.zero_point);
                if (kept != 8) memcpy(out, all, (size_t)kept);
                out += layer.channels;
                position = 0;
            }
        }
    }
}

KERNEL void multiply_vector(const Gemm *gemm) {
    if (HAS_DOT_PRODUCT) multiply_tiles(gemm, 1);
    else multiply_tiles(gemm, 0);
}
