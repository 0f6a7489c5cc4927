/* Depthwise convolution through a strip, which holds four channels of the window's rows. Padding
 * is the same in every channel, so it is written once for them all. */

typedef struct {
    Address in, out, scratch;
    Window window;
    int32_t channels, filters, quad_bytes;
    uint32_t padding;
    int32_t cell, planes;
    int32_t left, right, plane; /* in words: where the image starts and ends, and the strip ends */
    int32_t first_byte;
    int32_t whole_rows; /* with this many rows inside, widening writes every byte between */
} Depthwise;

typedef struct {
    RowPointer *rows, *rows_end;
    void *to; /* the first cell inside the image */
    int32_t from;
    Word *strip;
    const uint8_t *filters;
    int8_t *out;
    int32_t quads;
} Quads;

typedef void Convolve(const Quads *quads);

INLINE void fill_words(Word *to, const Word *end, uint32_t value) {
    while (to != end) *to++ = value;
}

KERNEL void depthwise(const Call *call, const Depthwise *layer, Convolve *convolve_quads) {
    Quads job;
    int skipped;
    job.rows = (RowPointer *)scratch_at(call, &layer->scratch);
    const int count = window_rows(call, &layer->in, &layer->window, job.rows, &skipped);
    job.rows_end = job.rows + count;
    job.strip = (Word *)(job.rows + layer->window.rows);
    job.to = (uint8_t *)(job.strip + layer->left) + skipped * layer->cell;
    Word *plane = job.strip;
    for (int i = 0; i < layer->planes; i++, plane += layer->plane) {
        fill_words(plane, plane + (count == layer->whole_rows ? layer->left : layer->right), layer->padding);
        fill_words(plane + layer->right, plane + layer->plane, layer->padding);
    }

    const int quads = layer->channels >> 2, first = share_first(call, quads);
    const uint8_t *filters = call->weights + layer->filters;
    int8_t *out = row_at(call, &layer->out, call->index);
    job.from = layer->first_byte + 4 * first;
    job.filters = filters + first * layer->quad_bytes;
    job.out = out + 4 * first;
    job.quads = share_end(call, quads) - first;
    if (job.quads) convolve_quads(&job);
    if ((layer->channels & 3) && takes_last(call)) {
        job.from = layer->first_byte + layer->channels - 4;
        job.filters = filters + quads * layer->quad_bytes;
        job.out = out + layer->channels - 4;
        job.quads = 1;
        convolve_quads(&job);
    }
}
