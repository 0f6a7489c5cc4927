/* Pools, and sums over a whole image, 16 channels at a time. */

/* `scales` divide by each count of taps, from 1 up. */
typedef struct {
    Address in, out, scratch;
    int32_t height, band, width, channels, in_height, in_width;
    int32_t tall, wide, row_step, column_step, top, left, scales, low, high;
} SimdPool;

INLINE void add_bytes(Sums sums[2], Bytes bytes) { EACH(h, 2) sums[h] = add_sums(sums[h], widen_half(bytes, h)); }

INLINE Bytes scaled_bytes(const Sums sums[2], const Scales *scales, int zero_point) {
    const Scaling scaling = load_scaling(scales);
    return narrow(rescale_sums(sums[0], scaling, 0), rescale_sums(sums[1], scaling, 0), zero_point);
}

INLINE void pool_rows(const Call *call, const SimdPool layer, int average) {
    const int8_t *MAY_ALIAS *rows = scratch_at(call, &layer.scratch);
    const Scales *scales = (const Scales *)(call->weights + layer.scales);
    EACH_ROW(y, layer) {
        const int top = y * layer.row_step - layer.top;
        int tall = 0;
        for (int row = most(top, 0); row < least(top + layer.tall, layer.in_height); row++) rows[tall++] = row_at(call, &layer.in, row);
        int8_t *pixels = row_at(call, &layer.out, y);
        for (int x = share_first(call, layer.width), end = share_end(call, layer.width); x < end; x++) {
            const int left = x * layer.column_step - layer.left;
            const int first = most(left, 0), wide = least(left + layer.wide, layer.in_width) - first;
            for (int next = 0; next < layer.channels; next += 16) {
                const int channel = least(next, layer.channels - 16);
                Bytes bytes = same_bytes(-128);
                Sums sums[2] = {same_sums(0), same_sums(0)};
                for (int i = 0; i < tall; i++) {
                    const int8_t *tap = rows[i] + first * layer.channels + channel;
                    _Pragma("GCC unroll 1") for (int j = wide; j; j--, tap += layer.channels) {
                        if (average) add_bytes(sums, load_bytes(tap));
                        else bytes = larger_bytes(bytes, load_bytes(tap));
                    }
                }
                if (average) bytes = scaled_bytes(sums, scales + tall * wide - 1, 0);
                store_bytes(pixels + x * layer.channels + channel, clamp_bytes(bytes, layer.low, layer.high));
            }
        }
    }
}

KERNEL void simd_max_pool(const Call *call, const SimdPool *layer) { pool_rows(call, *layer, 0); }
KERNEL void simd_average_pool(const Call *call, const SimdPool *layer) { pool_rows(call, *layer, 1); }

/* `sums` carries 16 for each vector of channels from one call to the next. */
typedef struct {
    Address in, out, scratch, sums;
    int32_t height, band, channels, scales, zero_point, low, high;
} SimdMean;

KERNEL void simd_mean(const Call *call, const SimdMean *described) {
    const SimdMean layer = *described;
    const Scales *scales = (const Scales *)(call->weights + layer.scales);
    const int finishes = (call->index + 1) * layer.band >= layer.height;
    int8_t *out = row_at(call, &layer.out, 0);
    EACH_VECTOR(at, layer.channels, 16) {
        Integer *carried = (Integer *)shared_scratch(call, &layer.sums);
        const ptrdiff_t place = (at + 15) & ~15;
        Sums sums[2];
        EACH(h, 2) sums[h] = load_sums(call->index ? carried + place + 8 * h : scales->bias);
        EACH_ROW(y, layer) {
            const int8_t *row = row_at(call, &layer.in, y);
            for (ptrdiff_t i = at; i < layer.in.row_bytes; i += layer.channels) add_bytes(sums, load_bytes(row + i));
        }
        if (finishes) store_bytes(out + at, clamp_bytes(scaled_bytes(sums, scales, layer.zero_point), layer.low, layer.high));
        else EACH(h, 2) store_sums(carried + place + 8 * h, sums[h]);
    }
}
