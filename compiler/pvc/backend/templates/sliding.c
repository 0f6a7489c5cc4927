/* Depthwise 3x3 convolution, one channel at a time. A row outside the image is read from flash. */

typedef struct {
    Address in, out, scratch;
    Window window;
    int32_t channels, padding, filters, filter_bytes;
} Sliding;

typedef struct {
    const int8_t *rows[3];
    int8_t *out;
    const uint8_t *filters, *filters_end;
} Channels;

typedef void Slide(const Channels *channels);

KERNEL void slide(const Call *call, const Sliding *layer, Slide *slide_channels) {
    const int first = share_first(call, layer->channels), end = share_end(call, layer->channels);
    const int8_t *padding = (const int8_t *)call->weights + layer->padding;
    int y = call->index * layer->window.step - layer->window.top;
    Channels job;
    UNROLL(3) for (int i = 0; i < 3; i++, y += layer->window.gap)
        job.rows[i] = ((uint32_t)y < (uint32_t)layer->window.height ? row_at(call, &layer->in, y) : padding) + first;
    job.out = row_at(call, &layer->out, call->index) + first;
    job.filters = call->weights + layer->filters + first * layer->filter_bytes;
    job.filters_end = job.filters + (end - first) * layer->filter_bytes;
    if (first < end) slide_channels(&job);
}
