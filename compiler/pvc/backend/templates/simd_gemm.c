/* Convolution as a GEMM on staged rows, in which each patch is one run. A block is four patches
 * by one or two tiles. With a max-pool, the four are the pool's. */

typedef struct {
    Address in, out, scratch;
    Staging staging;
    int32_t height, width, channels, band, by_rows, pool_rows, pooled;
    int32_t groups, inputs, outputs; /* the channels of one group */
    int32_t patches;                 /* where each starts among the staged rows */
    int32_t filters, tile_bytes, depth, extreme, quick, zero_point;
} SimdGemm;

typedef struct {
    const SimdGemm *layer;
    const Input *staged;
    const Integer *patches;
    const uint8_t *tile;
    int8_t *out;
    int pixels, channels; /* that are left, from this tile on */
} Pass;

INLINE void finish_block(Sums sums[4][2], int pixels, int tiles, Filters filters, const SimdGemm *layer, int8_t *out, int kept) {
    const ptrdiff_t step = layer->channels;
    Scaling scaling[2];
    EACH(t, tiles) scaling[t] = load_scaling(scales_of(filters, t));
    if (layer->quick) EACH(i, pixels) EACH(t, tiles) sums[i][t] = rescale_sums(sums[i][t], scaling[t], 1);
    else EACH(i, pixels) EACH(t, tiles) sums[i][t] = rescale_sums(sums[i][t], scaling[t], 0);
    if (tiles == 2) {
        EACH(i, pixels) store_bytes(out + i * step, narrow(sums[i][0], sums[i][1], layer->zero_point));
    } else if (kept < 8) {
        EACH(i, pixels) store_some(out + i * step, narrow(sums[i][0], sums[i][0], layer->zero_point), kept);
    } else {
        EACH(pair, (pixels + 1) / 2) {
            const Bytes bytes = narrow(sums[2 * pair][0], sums[2 * pair + (pixels > 1)][0], layer->zero_point);
            EACH(half, least(pixels, 2)) store_half(out + (2 * pair + half) * step, bytes, half);
        }
    }
}

INLINE void multiply_tiles(const Pass *described, int tiles, Method method) {
    Pass pass = *described;
    const SimdGemm layer = *pass.layer;
    Filters filters = {pass.tile, layer.tile_bytes, layer.depth};
    for (; pass.channels >= (tiles == 2 ? 16 : 1); pass.channels -= 8 * tiles, pass.out += 8 * tiles) {
        const Integer *next = pass.patches, *end = next + (layer.pooled ? 4 * pass.pixels : pass.pixels & ~3);
        int8_t *out = pass.out;
        const Input *patches[4];
        Sums sums[4][2];
        for (; next != end; next += 4) {
            EACH(i, 4) patches[i] = pass.staged + next[i];
            sum_products(sums, patches, 4, filters, tiles, method);
            if (layer.pooled) {
                EACH(t, tiles) sums[0][t] = larger_sums(larger_sums(sums[0][t], sums[1][t]), larger_sums(sums[2][t], sums[3][t]));
                finish_block(sums, 1, tiles, filters, &layer, out, pass.channels);
                out += layer.channels;
            } else {
                finish_block(sums, 4, tiles, filters, &layer, out, pass.channels);
                out += 4 * layer.channels;
            }
        }
        for (; next < pass.patches + pass.pixels; next++, out += layer.channels) {
            patches[0] = pass.staged + *next;
            sum_products(sums, patches, 1, filters, tiles, method);
            finish_block(sums, 1, tiles, filters, &layer, out, pass.channels);
        }
        filters.tile += tiles * layer.tile_bytes;
    }
}

/* Functions of their own leave each loop all the registers. */
static __attribute__((noinline)) void multiply_16_by_dots(const Pass *pass) { multiply_tiles(pass, 2, BY_DOTS); }
static __attribute__((noinline)) void multiply_8_by_dots(const Pass *pass) { multiply_tiles(pass, 1, BY_DOTS); }
static __attribute__((noinline)) void multiply_8(const Pass *pass) { multiply_tiles(pass, 1, USUAL); }
static __attribute__((noinline)) void multiply_8_singly(const Pass *pass) { multiply_tiles(pass, 1, SINGLY); }

KERNEL void simd_convolve(const Call *call, const SimdGemm *layer) {
    const int tiles = (layer->outputs + 7) >> 3;
    const Share share = share_of(call, layer->band, layer->height, (tiles + 1) >> 1, layer->by_rows);
    if (share.top == share.bottom || share.first == share.end) return;
    Input *staged = scratch_at(call, &layer->scratch);
    for (int group = 0; group < layer->groups; group++) {
        stage(call, &layer->in, &layer->staging, group * layer->inputs, share.top * layer->pool_rows, share.bottom * layer->pool_rows, staged);
        Pass pass = {
            layer, staged, (const Integer *)(call->weights + layer->patches),
            call->weights + layer->filters + (group * tiles + 2 * share.first) * layer->tile_bytes,
            row_at(call, &layer->out, share.top) + group * layer->outputs + 16 * share.first,
            (share.bottom - share.top) * layer->width, least(16 * share.end, layer->outputs) - 16 * share.first,
        };
        if (!HAS_DOT_PRODUCT) {
            if (MULTIPLIES_IN_PAIRS && layer->extreme) multiply_8_singly(&pass);
            else multiply_8(&pass);
            continue;
        }
        const int paired = pass.channels & ~15;
        if (paired) multiply_16_by_dots(&pass);
        pass.tile += paired / 8 * layer->tile_bytes, pass.out += paired, pass.channels -= paired;
        if (pass.channels) multiply_8_by_dots(&pass);
    }
}
