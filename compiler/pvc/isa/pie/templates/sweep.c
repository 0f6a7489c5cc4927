/* Drives the vector routines. A routine sweeps each tile of channels over some rows of pixels.
 * These functions are inlined into each step, where a layer's description is constant. */

/* The assembly reads this, at the offsets in macros.j2. */
typedef struct {
    const int8_t *in, *second;
    int8_t *out;
    const uint8_t *constants, *scalars;
    int32_t first_tile, tiles, rows, pixels;
    int32_t in_skip, out_skip; /* from the end of a row's pixels to the next row's */
    void *scratch;
    const int8_t *row, *ring, *ring_end; /* the first row to copy, in the input's ring */
    int32_t above, inside, below;        /* how many rows are padding, are copied, and are padding */
} Job;

typedef void Routine(Job *job);

typedef struct {
    int32_t constants, scalars, tile_bytes, tiles;
    int32_t block; /* the tiles of one call of the routine */
    int32_t unit;  /* the tiles that stay on one core, or 0 if the cores share the pixels */
    int32_t pixels, in_step, second_step, out_step;
    int32_t in_row; /* between the rows of a band */
} Sweep;

INLINE void sweep_pixels(const Call *call, const Sweep *layer, Job *job, int first, int end, Routine *routine) {
    job->in += first * layer->in_step;
    if (layer->second_step) job->second += first * layer->second_step;
    job->out += first * layer->out_step;
    job->pixels = end - first;
    if (layer->in_row) {
        job->in_skip = layer->in_row - (end - first) * layer->in_step;
        job->out_skip = (layer->pixels - (end - first)) * layer->out_step;
    }
    if (layer->scalars >= 0) job->scalars = call->weights + opaque(layer->scalars);
    const int units = layer->unit ? (layer->tiles + layer->unit - 1) / layer->unit : 0;
    const int last = units ? least(share_end(call, units) * layer->unit, layer->tiles) : layer->tiles;
    for (int tile = share_first(call, units) * layer->unit; tile < last; tile += layer->block) {
        job->constants = call->weights + opaque(layer->constants) + tile * layer->tile_bytes;
        job->first_tile = tile;
        job->tiles = least(layer->block, last - tile);
        routine(job);
        if (layer->block == layer->tiles) break;
    }
}

/* This core's share of some rows. With no `in_row`, they lie end to end and count as one. */
INLINE void sweep(const Call *call, const Sweep *layer, Job *job, int rows, Routine *routine) {
    const int pixels = layer->in_row ? layer->pixels : rows * layer->pixels;
    const int first = layer->unit ? 0 : share_first(call, pixels);
    const int end = layer->unit ? pixels : share_end(call, pixels);
    if (layer->in_row) job->rows = rows;
    if (first < end) sweep_pixels(call, layer, job, first, end, routine);
}

/* A window that slides over an image. Its rows may first be copied into a padded strip. */
typedef struct {
    Address in, out, scratch;
    int32_t height, row_bytes, out_height, band;
    int32_t top, row_step, span; /* an output row reads `span` rows, from `y * row_step + top` */
    int32_t pitch, origin;       /* of the strip: between its rows, and its first pixel */
    int32_t spare;               /* where this core's own scratch starts, or -1 */
    int32_t groups, group_in, group_out;
    int32_t factors, factor_row; /* a table with a weight for each output pixel, if any */
    Sweep sweep;
} Slide;

INLINE const int8_t *slide_row(const Call *call, const Slide *layer, int y) {
    const uint32_t rows = layer->in.rows * (uint32_t)layer->in.row_bytes / (uint32_t)layer->row_bytes;
    const uint32_t place = rows >= (uint32_t)layer->height ? (uint32_t)y : (uint32_t)y % rows;
    return row_at(call, &layer->in, 0) + place * (uint32_t)layer->row_bytes;
}

INLINE void list_rows(const Call *call, const Slide *layer, Job *job, int first, int end) {
    const int top = clamp(0, first, end), bottom = clamp(layer->height, top, end);
    job->above = top - first, job->inside = bottom - top, job->below = end - bottom;
    job->row = slide_row(call, layer, most(top, 0));
    job->ring = row_at(call, &layer->in, 0);
    job->ring_end = job->ring + layer->in.rows * (uint32_t)layer->in.row_bytes;
}

INLINE int band_rows(const Call *call, const Slide *layer) {
    if (layer->out_height % layer->band == 0) return layer->band;
    return least(layer->band, layer->out_height - call->index * layer->band);
}

/* Without `fill`, the routine reads one row of the input where it lies. */
INLINE void slide(const Call *call, const Slide *layer, Routine *fill, Routine *routine) {
    const int rows = band_rows(call, layer), y = call->index * layer->band * layer->row_step + layer->top;
    uint8_t *scratch = shared_scratch(call, &layer->scratch);
    Job job;
    if (fill) {
        const int count = (rows - 1) * layer->row_step + layer->span, first = share_first(call, count);
        list_rows(call, layer, &job, y + first, y + share_end(call, count));
        job.scratch = scratch + first * layer->pitch;
        fill(&job);
        wait_at_barrier(call);
    }
    const int8_t *in = fill ? (const int8_t *)scratch + layer->origin : slide_row(call, layer, y);
    if (layer->spare >= 0) job.scratch = own(call, scratch + layer->spare);
    for (int group = 0; group < layer->groups; group++) {
        Sweep part = layer->sweep;
        part.constants += group * part.tiles * part.tile_bytes;
        job.in = in + group * layer->group_in;
        job.out = row_at(call, &layer->out, call->index * layer->band) + group * layer->group_out;
        sweep(call, &part, &job, rows, routine);
    }
}

/* The routine widens each tile's channels into a strip of this core's own. */
INLINE void slide_widened(const Call *call, const Slide *layer, Routine *routine) {
    const int rows = band_rows(call, layer), y = call->index * layer->band * layer->row_step + layer->top;
    Job job;
    list_rows(call, layer, &job, y, y + (rows - 1) * layer->row_step + layer->span);
    job.scratch = scratch_at(call, &layer->scratch);
    job.in = job.scratch;
    if (layer->factor_row)
        job.second = (const int8_t *)call->weights + layer->factors + call->index * layer->band * layer->factor_row;
    job.out = row_at(call, &layer->out, call->index * layer->band);
    sweep(call, &layer->sweep, &job, rows, routine);
}
