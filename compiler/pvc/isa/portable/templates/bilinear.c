/* Bilinear resizing, with weights of ten bits. */

typedef struct MAY_ALIAS { int32_t first, second, weight; } Blend;
typedef struct { Address in, out, scratch; int32_t rows, columns, width, channels; } Bilinear;

KERNEL void resize_bilinear(const Call *call, const Bilinear *layer) {
    const Blend row = ((const Blend *)(call->weights + layer->rows))[call->index];
    const int8_t *upper = row_at(call, &layer->in, row.first), *lower = row_at(call, &layer->in, row.second);
    const int channels = layer->channels, end = share_end(call, layer->width);
    int8_t *pixels = row_at(call, &layer->out, call->index);
    for (int x = share_first(call, layer->width); x < end; x++) {
        const Blend column = ((const Blend *)(call->weights + layer->columns))[x];
        const int8_t *a = upper + column.first, *b = upper + column.second;
        const int8_t *c = lower + column.first, *d = lower + column.second;
        int8_t *restrict out = pixels + x * channels;
        for (int i = 0; i < channels; i++) {
            const int32_t top = a[i] * 1024 + (b[i] - a[i]) * column.weight;
            const int32_t bottom = c[i] * 1024 + (d[i] - c[i]) * column.weight;
            const int32_t sum = top * 1024 + (bottom - top) * row.weight;
            out[i] = (int8_t)((sum + (1 << 19) + (sum >> 31)) >> 20);
        }
    }
}
