/* The second half of `convolve`. Four channels of three pixels fill RISC-V's registers with sums,
 * so that twelve products take seven loads. */

#ifdef __ARM_ARCH_6M__ /* it has eight registers that can multiply */
#define SCALAR_PIXELS 1
#else
#define SCALAR_PIXELS 3
#endif
#define EACH_PIXEL UNROLLED for (int p = 0; p < count; p++)
#define EACH_CHANNEL UNROLLED for (int c = 0; c < 4; c++)

/* `lane` is the bytes of one input, and `step` those from one pixel's patch to the next. */
INLINE void add_patches(uint32_t sums[][4], int count, const int8_t *patch, int step, int lane,
                        const Scale *scales, int depth) {
    const int8_t *weight = (const int8_t *)(scales + 4), *const end = weight + 4 * depth, *from[SCALAR_PIXELS];
    EACH_PIXEL from[p] = patch + p * step;
    EACH_CHANNEL EACH_PIXEL sums[p][c] = (uint32_t)scales[c].bias;
    do {
        UNROLLED for (int k = 0; k < 4; k++) {
            int32_t inputs[SCALAR_PIXELS];
            EACH_PIXEL inputs[p] = lane == 1 ? from[p][k] : ((const Lane *)from[p])[k];
            EACH_CHANNEL {
                const int32_t w = weight[4 * k + c];
                EACH_PIXEL {
                    sums[p][c] += (uint32_t)(inputs[p] * w);
                    if (count > 1) SETTLE(sums[p][c]);
                }
            }
        }
        EACH_PIXEL from[p] += 4 * lane;
    } while ((weight += 16) != end);
}

INLINE void multiply_pixels(const Gemm *gemm, int count, int lane, int positions, const int8_t *patch,
                            const Scale *scales, int8_t *out) {
    const Convolution *layer = gemm->layer;
    const int depth = layer->depth, step = positions * depth * lane;
    uint32_t sums[SCALAR_PIXELS][4];
    volatile int32_t largest[SCALAR_PIXELS][4];
    for (int position = 0;; patch += depth * lane) {
        add_patches(sums, count, patch, step, lane, scales, depth);
        if (position) EACH_CHANNEL EACH_PIXEL sums[p][c] = (uint32_t)most((int32_t)sums[p][c], largest[p][c]);
        if (++position == positions) break;
        EACH_CHANNEL EACH_PIXEL largest[p][c] = (int32_t)sums[p][c];
    }
    const int32_t zero_point = layer->zero_point, channels = layer->channels, kept = gemm->kept;
    if (kept < 4 || (scales[0].is_wide | scales[1].is_wide | scales[2].is_wide | scales[3].is_wide)) {
        EACH_CHANNEL EACH_PIXEL largest[p][c] = (int32_t)sums[p][c];
        for (int c = 0; c < kept; c++)
            _Pragma("GCC unroll 1") for (int p = 0; p < count; p++)
                out[p * channels + c] = any_output(largest[p][c], scales + c, zero_point);
        return;
    }
    EACH_CHANNEL {
        const Scale scale = scales[c];
        EACH_PIXEL out[p * channels + c] = narrow_output((int32_t)sums[p][c], scale, zero_point);
    }
}

INLINE void multiply_all(const Gemm *gemm, int lane, int positions) {
    const Convolution *layer = gemm->layer;
    for (int tile = 0; tile < gemm->tiles; tile++) {
        const Scale *scales = (const Scale *)(gemm->filters + tile * layer->tile_bytes);
        const int8_t *patch = gemm->patches;
        int8_t *out = gemm->out + 4 * tile;
        for (int left = gemm->pixels, count; left; left -= count) {
            count = SCALAR_PIXELS == 1 || left == 1 ? 1 : left == 2 || left == 4 ? 2 : 3;
            if (count == 1) multiply_pixels(gemm, 1, lane, positions, patch, scales, out);
#if SCALAR_PIXELS == 3
            else if (count == 2) multiply_pixels(gemm, 2, lane, positions, patch, scales, out);
            else multiply_pixels(gemm, 3, lane, positions, patch, scales, out);
#endif
            patch += count * positions * layer->depth * lane;
            out += count * layer->channels;
        }
    }
}
