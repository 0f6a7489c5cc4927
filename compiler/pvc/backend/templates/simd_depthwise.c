/* Depthwise convolution on staged rows, 16 bytes of an output row at a time, whatever pixels they
 * belong to. Each tap is then at a fixed distance, and the channels repeat after `period` bytes.
 * A tile is two Scales, and then 16 weights of each tap. */

typedef struct {
    Address in, out, scratch;
    Staging staging;
    int32_t height, band, by_rows, stride, span; /* of the window, in rows */
    int32_t taps, tap_count;                     /* the distance of each */
    int32_t filters, tile_bytes, tiles, period, quick, zero_point;
} SimdDepthwise;

/* The weights of nine taps stay in registers. Other windows have an even number of taps. */
INLINE void depthwise_tiles(const Call *call, const SimdDepthwise layer, Share share, const Input *staged, int nine, int quick) {
    const Integer *taps = (const Integer *)(call->weights + layer.taps);
    const ptrdiff_t row_bytes = layer.out.row_bytes, row_step = layer.stride * layer.staging.pitch;
    int8_t *const first_row = row_at(call, &layer.out, share.top);
    const int8_t *const end_row = first_row + (share.bottom - share.top) * row_bytes;
    const uint8_t *filters = call->weights + layer.filters;
    ptrdiff_t distances[10] = {0};
    if (nine) EACH(i, 9) distances[i] = taps[i];
    for (int tile = share.first; tile < share.end; tile++) {
        const Scales *scales = (const Scales *)(filters + tile * layer.tile_bytes);
        const int8_t *weights = (const int8_t *)(scales + 2);
        const Scaling scaling[2] = {load_scaling(scales), load_scaling(scales + 1)};
        const TapSums biases = start_taps(scales);
        TapPair held[5];
        if (nine) EACH(i, 5) held[i] = load_taps(weights + 32 * i);
        const Input *row = staged;
        for (int8_t *out = first_row; out != end_row; out += row_bytes, row += row_step) {
            ptrdiff_t at = 16 * tile;
            do {
                const Input *in = row + at;
                TapSums sums = biases;
                __asm__("" : "+r"(in)); /* or each tap gets a pointer to advance */
                if (nine) EACH(i, 5) sums = add_taps(sums, in + distances[2 * i], in + distances[2 * i + 1], held[i], i < 4);
                else for (ptrdiff_t i = 0; i < layer.tap_count; i += 2) sums = add_taps(sums, in + taps[i], in + taps[i + 1], load_taps(weights + 16 * i), 1);
                const Bytes bytes = narrow(rescale_sums(tap_total(sums, 0), scaling[0], quick), rescale_sums(tap_total(sums, 1), scaling[1], quick), layer.zero_point);
                if (__builtin_expect(at <= row_bytes - 16, 1)) store_bytes(out + at, bytes);
                else store_some(out + at, bytes, (int)(row_bytes - at));
            } while ((at += layer.period) < row_bytes);
        }
    }
}

KERNEL void simd_depthwise(const Call *call, const SimdDepthwise *layer) {
    const Share share = share_of(call, layer->band, layer->height, layer->tiles, layer->by_rows);
    if (share.top == share.bottom || share.first == share.end) return;
    Input *staged = scratch_at(call, &layer->scratch);
    stage(call, &layer->in, &layer->staging, 0, share.top * layer->stride, (share.bottom - 1) * layer->stride + layer->span, staged);
    if (layer->tap_count != 9) depthwise_tiles(call, *layer, share, staged, 0, layer->quick);
    else if (layer->quick) depthwise_tiles(call, *layer, share, staged, 1, 1);
    else depthwise_tiles(call, *layer, share, staged, 1, 0);
}
