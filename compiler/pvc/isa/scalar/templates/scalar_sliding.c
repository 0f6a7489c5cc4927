/* Depthwise 3x3, one channel's row at a time. Each column of the input is loaded once, and added to
 * all the outputs whose windows hold it. */

#define COLUMN(j) ((uint32_t)(x0 * w[j] + x1 * w[3 + j] + x2 * w[6 + j]))
#define NEXT_COLUMN() \
    do { \
        if ((uint32_t)at < row_bytes) x0 = top[at], x1 = middle[at], x2 = bottom[at]; \
        else x0 = x1 = x2 = layer->in_zero_point; \
        at += channels; \
    } while (0)

/* A row in the padding has weights of 0, and its share is in `bias`. */
INLINE void slide(const ScalarDepthwise *layer, int step, int is_wide, RowPointer rows[3], int channel,
                  const int32_t w[9], uint32_t bias, const Scale *scale, int8_t *out) {
    const int8_t *top = rows[0], *middle = rows[1], *bottom = rows[2];
    const int32_t channels = layer->channels, zero_point = layer->zero_point;
    const uint32_t row_bytes = (uint32_t)layer->in.row_bytes;
    const Scale held = *scale;
    int32_t at = channel - layer->left * channels, x0, x1, x2;
    NEXT_COLUMN();
    uint32_t sum = bias + COLUMN(0), next = 0;
    if (step == 1) {
        NEXT_COLUMN();
        sum += COLUMN(1), next = bias + COLUMN(0);
    }
    for (int8_t *const end = out + layer->out.row_bytes; out != end; out += channels) {
        if (step == 2) {
            NEXT_COLUMN();
            sum += COLUMN(1);
        }
        NEXT_COLUMN();
        const int32_t whole = (int32_t)(sum + COLUMN(2));
        if (step == 1) sum = next + COLUMN(1), next = bias + COLUMN(0);
        else sum = bias + COLUMN(0);
        out[channel] = is_wide ? any_output(whole, scale, zero_point) : narrow_output(whole, held, zero_point);
    }
}

KERNEL void depthwise_sliding(const Call *call, const ScalarDepthwise *layer) {
    RowPointer inside[3], rows[3];
    int above;
    const int height = window_rows(call, &layer->in, &layer->window, inside, &above);
    int8_t *out = row_at(call, &layer->out, call->index);
    for (int i = 0; i < 3; i++)
        rows[i] = (unsigned)(i - above) < (unsigned)height ? inside[i - above] : row_at(call, &layer->in, 0);
    const int first = share_first(call, layer->channels), end = share_end(call, layer->channels);
    const uint8_t *filter = call->weights + layer->filters + first * layer->filter_bytes;
    for (int channel = first; channel < end; channel++, filter += layer->filter_bytes) {
        const Scale *scale = (const Scale *)filter;
        uint32_t bias = (uint32_t)scale->bias;
        int32_t w[9];
        UNROLLED for (int i = 0; i < 9; i++) w[i] = ((const int8_t *)(scale + 1))[i];
        if (height < 3) {
            UNROLLED for (int i = 0; i < 3; i++) {
                if ((unsigned)(i - above) < (unsigned)height) continue;
                bias += (uint32_t)(layer->in_zero_point * (w[3 * i] + w[3 * i + 1] + w[3 * i + 2]));
                w[3 * i] = w[3 * i + 1] = w[3 * i + 2] = 0;
            }
        }
        if (scale->is_wide) slide(layer, layer->column_step, 1, rows, channel, w, bias, scale, out);
        else if (layer->column_step == 1) slide(layer, 1, 0, rows, channel, w, bias, scale, out);
        else slide(layer, 2, 0, rows, channel, w, bias, scale, out);
    }
}
