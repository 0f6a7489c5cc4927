/* The two halves of `convolve` in C. */

INLINE void widen_run(Lane *restrict to, const int8_t *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i];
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

/* A tile's filters are four weights of each channel in turn. */
INLINE ChannelSums multiply_patch(const Lane *x, const int8_t *w, int depth) {
    ChannelSums sums = {{0}};
    for (const Lane *end = x + depth; x != end; x += 4, w += 32)
        EACH_CHANNEL sums.of[i] += w[4 * i] * x[0] + w[4 * i + 1] * x[1] + w[4 * i + 2] * x[2] + w[4 * i + 3] * x[3];
    return sums;
}

KERNEL void multiply_vector(const Gemm *gemm) {
    const Convolution *layer = gemm->layer;
    for (int tile = 0; tile < gemm->tiles; tile++) {
        const ChannelScales *scales = (const ChannelScales *)(gemm->filters + tile * layer->tile_bytes);
        const Lane *patch = gemm->patches;
        int8_t *out = gemm->out + 8 * tile;
        for (int pixel = 0; pixel < gemm->pixels; pixel++, out += layer->channels) {
            ChannelSums largest = {{0}};
            for (int position = 0; position < layer->positions; position++, patch += layer->depth) {
                const ChannelSums sums = multiply_patch(patch, (const int8_t *)(scales + 1), layer->depth);
                EACH_CHANNEL largest.of[i] = position ? most(largest.of[i], sums.of[i]) : sums.of[i];
            }
            store_channels(out, &largest, scales, layer->zero_point, gemm->kept);
        }
    }
}
