/* A dense layer that takes its input piece by piece, and carries its sums from call to call. */

typedef struct {
    Address in, out, scratch, sums;
    int32_t filters, tile, tile_bytes, tiles, outputs, scales, last, zero_point;
} Dense;

typedef struct MAY_ALIAS { int32_t bias, mantissa, left, right; } DenseScales;
typedef void Accumulate(const void *lanes, const uint8_t *filters, Integer *sums, int tiles);

KERNEL void dense(const Call *call, const Dense *layer, Gather *gather, Accumulate *accumulate) {
    const int first = share_first(call, layer->tiles), end = share_end(call, layer->tiles);
    if (first == end) return;
    const int from = first * layer->tile, to = least(end * layer->tile, layer->outputs);
    const DenseScales *scales = (const DenseScales *)(call->weights + layer->scales);
    const uint8_t *filters = call->weights + layer->filters;
    Integer *sums = (Integer *)shared_scratch(call, &layer->sums);
    void *lanes = scratch_at(call, &layer->scratch);
    const Run run = {0, 0, layer->in.row_bytes};

    if (!call->index)
        for (int i = from; i < to; i++) sums[i] = scales[i].bias;
    gather(lanes, row_at(call, &layer->in, call->index), 1, &run);
    accumulate(lanes, filters + (call->index * layer->tiles + first) * layer->tile_bytes, sums + from, end - first);
    if (call->index != layer->last) return;

    int8_t *out = row_at(call, &layer->out, 0);
    for (int i = from; i < to; i++) {
        const int32_t scaled = rescale(sums[i], scales[i].mantissa, scales[i].left, scales[i].right);
        out[i] = (int8_t)(clamp(scaled, -128 - layer->zero_point, 127 - layer->zero_point) + layer->zero_point);
    }
}
