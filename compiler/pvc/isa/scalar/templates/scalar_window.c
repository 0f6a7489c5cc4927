/* Depthwise convolution with any window. Taps in the padding are left out. */

/* The usual widths are unrolled. */
#define TAP(n) case n: sum += (uint32_t)((*input - zero_point) * weight[-n]), input += gap; __attribute__((fallthrough))

INLINE uint32_t add_run(uint32_t sum, const int8_t *input, int gap, const int8_t *weight, int width, int32_t zero_point) {
    for (weight += width; width > 7; width--, input += gap) sum += (uint32_t)((*input - zero_point) * weight[-width]);
    switch (width) {
        TAP(7); TAP(6); TAP(5); TAP(4); TAP(3); TAP(2); TAP(1);
        default: return sum;
    }
}

KERNEL void depthwise_window(const Call *call, const ScalarDepthwise *described) {
    const ScalarDepthwise layer = *described;
    RowPointer *rows = (RowPointer *)scratch_at(call, &layer.scratch);
    int above;
    RowPointer *const rows_end = rows + window_rows(call, &layer.in, &layer.window, rows, &above);
    const int first = share_first(call, layer.channels), end = share_end(call, layer.channels);
    const int gap = layer.column_gap * layer.channels;
    int8_t *out = row_at(call, &layer.out, call->index);
    for (int x = 0; x < layer.out_width; x++, out += layer.channels) {
        int column = x * layer.column_step - layer.left, before = 0, width = layer.window_width;
        for (; width && column < 0; width--, before++) column += layer.column_gap;
        while (width && column + (width - 1) * layer.column_gap >= layer.width) width--;
        const int from = width ? column * layer.channels : 0, tap = above * layer.window_width + before;
        const uint8_t *filter = call->weights + layer.filters + first * layer.filter_bytes;
        for (int channel = first; channel < end; channel++, filter += layer.filter_bytes) {
            const Scale *scale = (const Scale *)filter;
            const int8_t *weight = (const int8_t *)(scale + 1) + tap;
            uint32_t sum = (uint32_t)scale->bias;
            for (RowPointer *row = rows; row != rows_end; row++, weight += layer.window_width)
                sum = add_run(sum, *row + from + channel, gap, weight, width, layer.in_zero_point);
            out[channel] = any_output((int32_t)sum, scale, layer.zero_point);
        }
    }
}
