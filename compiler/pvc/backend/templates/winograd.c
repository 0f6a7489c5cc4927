/* Winograd's F(2x2, 3x3). The transforms work on two 16-bit lanes in a word.
 * Two cores share the tiles' transforms, and then the channels. */

typedef struct {
    Address in, out, scratch;
    int32_t height, width, inputs, top, left, out_height, out_width, channels;
    int32_t side, down, across, band, chunk, target_words;
    int32_t padding, filters, scale_bytes, filter_bytes;
} Winograd;

typedef int8_t *MAY_ALIAS Target;

typedef struct {
    const Word *inputs;
    const void *filter;
    const void *scales;
    const Target *targets, *targets_end; /* channel 0 of each output of each tile */
    int32_t channel;
} Tiles;

typedef void MultiplyTiles(const Tiles *tiles);
typedef void TransformColumn(Word *to, const void *const pixels[4]);
typedef void TransformRows(Word *tile);
typedef void TransformFilter(Word *to, const void *filter);

/* Where four rows are read. A row in the padding stays in one place. */
typedef struct { const int8_t *at[4]; int32_t step[4]; } Rows;

KERNEL void find_rows(const Call *call, const Winograd *layer, Rows *rows, int y) {
    for (int i = 0; i < 4; i++, y++) {
        const int inside = (uint32_t)y < (uint32_t)layer->height;
        rows->at[i] = inside ? row_at(call, &layer->in, y) : (const int8_t *)call->weights + layer->padding;
        rows->step[i] = inside ? layer->inputs : 0;
    }
}

KERNEL void transform_tile(const Winograd *layer, const Rows *rows, const Rows *outside, TransformColumn *column,
                           Word *to, uint8_t *spare, int x) {
    const int inputs = layer->inputs, words = (inputs + 3) >> 2;
    for (const int end = x + 4; x != end; x++, to += 2 * words) {
        const Rows *from = (uint32_t)x < (uint32_t)layer->width ? rows : outside;
        const void *pixels[4];
        UNROLL(4) for (int i = 0; i < 4; i++) pixels[i] = from->at[i] + x * from->step[i];
        if (inputs & 3)
            for (int i = 0; i < 4; i++) pixels[i] = memcpy(spare + 4 * words * i, pixels[i], (size_t)inputs);
        column(to, pixels);
    }
}

/* An output beyond an odd edge is aimed at the tile's first, which is stored after it. */
INLINE void aim_tile(const Call *call, const Winograd *layer, Target *targets, int y, int x) {
    int8_t *first = row_at(call, &layer->out, y) + x * layer->channels;
    if (layer->side == 2) {
        const int right = x + 1 < layer->out_width ? layer->channels : 0;
        const int below = y + 1 < layer->out_height ? layer->out.row_bytes : 0;
        *targets++ = first + below + right;
        *targets++ = first + below;
        *targets++ = first + right;
    }
    *targets = first;
}

/* With `record`, the filters start with one of zeros, whose sums it leaves after each tile's targets.
 * Both cores write the same values there. */
KERNEL void winograd(const Call *call, const Winograd *layer, TransformColumn *column, TransformRows *across,
                     TransformFilter *transform, MultiplyTiles *record, MultiplyTiles *multiply) {
    const int tile_words = 32 * ((layer->inputs + 3) >> 2), side = layer->side;
    Target *targets = (Target *)shared_scratch(call, &layer->scratch);
    Word *inputs = (Word *)(targets + layer->chunk * layer->target_words);
    Word *limit = inputs + layer->chunk * tile_words, *spare = own(call, limit);
    const int first = share_first(call, layer->channels), end = share_end(call, layer->channels);
    int y = call->index * layer->band, x = 0;
    const int bottom = least(y + layer->band, layer->down);
    Rows rows, outside;
    find_rows(call, layer, &outside, -4);
    Tiles job;
    job.inputs = inputs;
    job.filter = spare;
    job.targets = targets;
    while (y < bottom) {
        int count = 0;
        for (Word *tile = inputs; tile != limit && y < bottom; tile += tile_words, count++) {
            if (!x) find_rows(call, layer, &rows, 2 * y - layer->top);
            if (takes(call, count)) {
                transform_tile(layer, &rows, &outside, column, tile, (uint8_t *)spare, 2 * x - layer->left);
                across(tile);
                aim_tile(call, layer, targets + count * layer->target_words, side * y, side * x);
            }
            if (++x == layer->across) x = 0, y++;
        }
        wait_at_barrier(call);
        job.targets_end = targets + count * layer->target_words;
        const uint8_t *filter = call->weights + layer->filters;
        if (record) {
            job.scales = filter;
            transform(spare, filter + layer->scale_bytes);
            record(&job);
            filter += layer->filter_bytes;
        }
        filter += first * layer->filter_bytes;
        for (job.channel = first; job.channel < end; job.channel++, filter += layer->filter_bytes) {
            job.scales = filter;
            if (transform) transform(spare, filter + layer->scale_bytes);
            else job.filter = filter + layer->scale_bytes;
            multiply(&job);
        }
        if (y < bottom) wait_at_barrier(call);
    }
}
