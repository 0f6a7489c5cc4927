/* Depthwise convolution in C. Taps in the padding are left out. */

typedef struct {
    Address in, out, scratch;
    Window window;
    int32_t channels, width, out_width, left, column_step, column_gap, window_width;
    int32_t filters, tile_bytes, in_zero_point, zero_point;
} VectorDepthwise;

/* `filters` starts a tile, and `tap` is the first one inside the image. */
INLINE void depthwise_pixel(const VectorDepthwise *layer, RowPointer *rows, int height, int width,
                            int from, const uint8_t *filters, int tap, int first, int end, int8_t *out) {
    const int channels = layer->channels, gap = layer->column_gap * channels;
    for (int tile = first; tile < end; tile++) {
        const int channel = least(8 * tile, channels - 8);
        const ChannelScales *scales = (const ChannelScales *)(filters + tile * layer->tile_bytes);
        const Lane *weights = (const Lane *)(scales + 1) + 8 * tap;
        ChannelSums sums = {{0}};
        _Pragma("GCC unroll 3") for (int y = 0; y < height; y++) {
            _Pragma("GCC unroll 3") for (int x = 0; x < width; x++) {
                const int8_t *inputs = rows[y] + (from + channel + x * gap);
                const Lane *w = weights + 8 * (y * layer->window_width + x);
                EACH_CHANNEL sums.of[i] += (inputs[i] - layer->in_zero_point) * w[i];
            }
        }
        const ChannelSums finished = sums; /* so that `sums` may stay in registers */
        store_channels(out + channel, &finished, scales, layer->zero_point, 8);
    }
}

KERNEL void depthwise_vector(const Call *call, const VectorDepthwise *described) {
    const VectorDepthwise layer = *described;
    RowPointer *rows = (RowPointer *)scratch_at(call, &layer.scratch);
    int above;
    const int height = window_rows(call, &layer.in, &layer.window, rows, &above);
    const int first = share_first(call, layer.channels / 8);
    const int end = takes_last(call) ? (layer.channels + 7) / 8 : share_end(call, layer.channels / 8);
    const uint8_t *filters = call->weights + layer.filters;
    int8_t *out = row_at(call, &layer.out, call->index);
    for (int x = 0; x < layer.out_width; x++, out += layer.channels) {
        int column = x * layer.column_step - layer.left, before = 0, width = layer.window_width;
        for (; width && column < 0; width--, before++) column += layer.column_gap;
        while (width && column + (width - 1) * layer.column_gap >= layer.width) width--;
        const int from = column * layer.channels, tap = above * layer.window_width + before;
        if (height == 3 && width == 3) depthwise_pixel(&layer, rows, 3, 3, from, filters, tap, first, end, out);
        else depthwise_pixel(&layer, rows, height, width, from, filters, tap, first, end, out);
    }
}
