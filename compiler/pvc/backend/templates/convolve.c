/* Convolution as a GEMM. The patches of some pixels are gathered into scratch, one tap at a
 * time, and each tile of filters then passes over all of them. Two cores share each phase. */

#define EDGE_BYTES 64

/* A row or a column of the window: where it reads, the lane that it fills, and the outputs for
 * which it lies inside the image. With few channels, the columns are merged into one. */
typedef struct MAY_ALIAS { int32_t from, lane, first, end; } Tap;

typedef struct {
    Address in, out, scratch;
    int32_t height, out_height, out_width, band, columns, row_step, groups;
    Run inside, outside;
    int32_t padding, taps, tap_rows, tap_columns;
    int32_t is_pointwise; /* whether a patch is one pixel, never in the padding */
    int32_t edge_pixels; /* that EDGE_BYTES hold, or 0 if the columns are not merged */
    int32_t filters, tile, tile_bytes, tiles, outputs;
    int32_t last; /* the first channel of one more tile, or -1 */
    int32_t spare, channels, depth, positions, zero_point;
} Convolution;

/* The assembly reads the first six fields. */
typedef struct {
    const void *patches;
    const uint8_t *filters;
    int8_t *out;
    int32_t pixels, tiles;
    void *spare;
    int32_t kept; /* channels of each tile */
    const Convolution *layer;
} Gemm;

typedef void Multiply(const Gemm *gemm);

/* Pixels whose merged columns lie partly in the padding, through a padded copy of their bytes. */
KERNEL void gather_edge(const Convolution *layer, Gather *gather, const int8_t *padding, uint8_t *to,
                        const int8_t *source, int from, int pixels) {
    const Run *run = &layer->inside;
    const uint32_t width = (uint32_t)layer->in.row_bytes;
    const int8_t pad = *padding;
    int8_t bytes[EDGE_BYTES];
    while (pixels) {
        const int count = least(pixels, layer->edge_pixels), size = (count - 1) * run->from_step + run->channels;
        for (int i = 0; i < size; i++) bytes[i] = (uint32_t)(from + i) < width ? source[from + i] : pad;
        gather(to, bytes, count, run);
        pixels -= count, from += count * run->from_step, to += count * run->to_step;
    }
}

KERNEL void gather_taps(const Convolution *layer, Gather *gather, const uint8_t *weights,
                        uint8_t *patches, const int8_t *source, int x, int end) {
    const Tap *tap = (const Tap *)(weights + layer->taps) + layer->tap_rows;
    for (const Tap *last = tap + layer->tap_columns; tap != last; tap++) {
        uint8_t *to = patches + tap->lane * LANE_BYTES;
        if (source && tap->first <= x && end <= tap->end) {
            gather(to, source + (x * layer->inside.from_step + tap->from), end - x, &layer->inside);
            continue;
        }
        const int8_t *padding = (const int8_t *)weights + layer->padding;
        const int first = source ? least(most(tap->first, x), end) : end;
        const int stop = least(most(tap->end, first), end), step = layer->inside.to_step;
        const int from_step = layer->inside.from_step;
        if (first < stop)
            gather(to + (first - x) * step, source + (first * from_step + tap->from), stop - first, &layer->inside);
        uint8_t *right = to + (stop - x) * step;
        if (source && layer->edge_pixels) {
            if (x < first) gather_edge(layer, gather, padding, to, source, x * from_step + tap->from, first - x);
            if (stop < end) gather_edge(layer, gather, padding, right, source, stop * from_step + tap->from, end - stop);
        } else {
            if (x < first) gather(to, padding, first - x, &layer->outside);
            if (stop < end) gather(right, padding, end - stop, &layer->outside);
        }
    }
}

KERNEL void gather_rows(const Call *call, const Convolution *layer, Gather *gather,
                        uint8_t *patches, int channel, int x, int end) {
    const Tap *taps = (const Tap *)(call->weights + layer->taps);
    const int top = call->index * layer->band, bottom = least(top + layer->band, layer->out_height);
    for (int y = top, item = 0; y < bottom; y++, patches += (end - x) * layer->inside.to_step) {
        for (const Tap *tap = taps; tap != taps + layer->tap_rows; tap++) {
            if (!takes(call, item++)) continue;
            const int inside = y >= tap->first && y < tap->end;
            const int8_t *source =
                inside ? row_at(call, &layer->in, y * layer->row_step + tap->from) + channel : NULL;
            gather_taps(layer, gather, call->weights, patches + tap->lane * LANE_BYTES, source, x, end);
        }
    }
}

INLINE void gather_pixels(const Call *call, const Convolution *layer, Gather *gather, uint8_t *patches,
                          int from, int pixels, int top, int rows) {
    for (int y = top; y != top + rows; y++, patches += pixels * layer->inside.to_step)
        if (takes(call, y)) gather(patches, row_at(call, &layer->in, y * layer->row_step) + from, pixels, &layer->inside);
}

/* Without `gather`, the input's row is its own patches. */
KERNEL void convolve(const Call *call, const Convolution *layer, Gather *gather, Multiply *multiply) {
    const int top = call->index * layer->band, rows = least(layer->band, layer->out_height - top);
    const int first = share_first(call, layer->tiles), end = share_end(call, layer->tiles);
    uint8_t *patches =
        gather ? shared_scratch(call, &layer->scratch) : (uint8_t *)row_at(call, &layer->in, top);
    int8_t *out = row_at(call, &layer->out, top);
    Gemm gemm;
    gemm.patches = patches;
    gemm.spare = gather ? own(call, patches + layer->spare) : NULL;
    gemm.layer = layer;
    for (int x = 0; x < layer->out_width; x += layer->columns) {
        const int stop = least(x + layer->columns, layer->out_width);
        const uint8_t *filters = call->weights + layer->filters;
        gemm.pixels = rows * (stop - x);
        for (int group = 0; group < layer->groups; group++) {
            int8_t *pixel = out + x * layer->channels + group * layer->outputs;
            if (gather) {
                if (x || group) wait_at_barrier(call);
                if (layer->is_pointwise)
                    gather_pixels(call, layer, gather, patches, x * layer->inside.from_step, stop - x, top, rows);
                else
                    gather_rows(call, layer, gather, patches, group * layer->inside.channels, x, stop);
                wait_at_barrier(call);
            }
            gemm.filters = filters + first * layer->tile_bytes;
            gemm.out = pixel + first * layer->tile;
            gemm.tiles = end - first;
            gemm.kept = layer->tile;
            if (first < end) multiply(&gemm);
            filters += layer->tiles * layer->tile_bytes;
            if (layer->last < 0) continue;
            gemm.filters = filters;
            gemm.out = pixel + layer->last;
            gemm.tiles = 1;
            gemm.kept = layer->outputs - layer->last;
            if (takes_last(call)) multiply(&gemm);
            filters += layer->tile_bytes;
        }
    }
}
