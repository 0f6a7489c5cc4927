/* Winograd's F(4x4, 3x3), at the points 1, -1, 2, -2, 0 and infinity. The transforms work on two
 * 16-bit lanes as parts of one integer; adding and then flipping bit 15 repays what a low lane has
 * borrowed. Two cores share the tiles' transforms, and then the channels. */

typedef struct {
    Address in, out, scratch;
    int32_t height, width, inputs, top, left, out_height, out_width, channels;
    int32_t side, down, across, band, chunk;
    int32_t padding, filters, filter_bytes;
} Winograd4;

#define TILE_SCALE_BYTES 20

typedef struct MAY_ALIAS { int8_t *out; uint8_t rows, columns, is_cut; } TileTarget;

typedef struct {
    const Word *inputs;
    const void *filter, *scales;
    int8_t *out;
    int32_t down, across; /* to the next output; from the foot of a column to the head of the next */
} Tile;

typedef void MultiplyTile(const Tile *tile);
typedef void SpreadInputs(Word *to, const void *from);
typedef void SpreadFilter(Word *to, const void *filter);

/* Six pixels that reach past a side of the image are copied to `spare` first. */
KERNEL void spread_rows(const Call *call, const Winograd4 *layer, SpreadInputs *across, Word *tile, Word *spare,
                        int y, int x) {
    const int words = layer->inputs >> 2, first = clamp(-x, 0, 6) * words, end = clamp(layer->width - x, 0, 6) * words;
    const Word *padding = (const Word *)(call->weights + layer->padding);
    for (int i = 0; i < first; i++) spare[i] = padding[i];
    for (int i = end; i < 6 * words; i++) spare[i] = padding[i];
    for (const int bottom = y + 6; y != bottom; y++, tile += 12 * words) {
        const Word *from = padding;
        if ((uint32_t)y < (uint32_t)layer->height) {
            const Word *row = (const Word *)row_at(call, &layer->in, y);
            if (end - first == 6 * words) {
                from = row + x * words;
            } else {
                if (first < end) memcpy(spare + first, row + (x * words + first), 4 * (size_t)(end - first));
                from = spare;
            }
        }
        across(tile, from);
    }
}

/* One channel of some tiles. A tile that an edge cuts is stored aside first. */
KERNEL void multiply_tiles(const Winograd4 *layer, MultiplyTile *multiply, Tile *job, const TileTarget *target,
                           int count, int channel) {
    const int tile_words = 18 * layer->inputs;
    job->inputs = (const Word *)(target + layer->chunk);
    for (const TileTarget *end = target + count; target != end; target++, job->inputs += tile_words) {
        int8_t *out = target->out + channel;
        if (!target->is_cut) {
            job->out = out;
            multiply(job);
            continue;
        }
        int8_t aside[16];
        const Tile cut = {job->inputs, job->filter, job->scales, aside, 1, 5 - layer->side};
        multiply(&cut);
        for (int y = 0; y < target->rows; y++, out += job->down)
            for (int x = 0; x < target->columns; x++) out[x * layer->channels] = aside[4 * x + y];
    }
}

/* Without `spread_filter`, flash holds the filters transformed. */
KERNEL void winograd4(const Call *call, const Winograd4 *layer, SpreadInputs *across, SpreadInputs *down,
                      SpreadFilter *spread_filter, MultiplyTile *multiply) {
    const int tile_words = 18 * layer->inputs, side = layer->side;
    const int first = share_first(call, layer->channels), end = share_end(call, layer->channels);
    TileTarget *targets = (TileTarget *)shared_scratch(call, &layer->scratch);
    Word *inputs = (Word *)(targets + layer->chunk), *spare = own(call, inputs + layer->chunk * tile_words);
    int y = call->index * layer->band, x = 0;
    const int bottom = least(y + layer->band, layer->down);
    Tile job;
    job.filter = spare;
    job.down = layer->out.row_bytes;
    job.across = layer->channels - (side - 1) * job.down;
    while (y < bottom) {
        int count = 0;
        for (Word *tile = inputs; count < layer->chunk && y < bottom; count++, tile += tile_words) {
            if (takes(call, count)) {
                TileTarget *target = targets + count;
                spread_rows(call, layer, across, tile, spare, 4 * y - layer->top, 4 * x - layer->left);
                down(tile, NULL);
                target->out = row_at(call, &layer->out, side * y) + side * x * layer->channels;
                target->rows = (uint8_t)least(layer->out_height - side * y, side);
                target->columns = (uint8_t)least(layer->out_width - side * x, side);
                target->is_cut = target->rows + target->columns < 2 * side;
            }
            if (++x == layer->across) x = 0, y++;
        }
        wait_at_barrier(call);
        const uint8_t *filter = call->weights + layer->filters + first * layer->filter_bytes;
        for (int channel = first; channel < end; channel++, filter += layer->filter_bytes) {
            job.scales = filter;
            if (spread_filter) spread_filter(spare, filter + TILE_SCALE_BYTES);
            else job.filter = filter + TILE_SCALE_BYTES;
            multiply_tiles(layer, multiply, &job, targets, count, channel);
        }
        if (y < bottom) wait_at_barrier(call);
    }
}
