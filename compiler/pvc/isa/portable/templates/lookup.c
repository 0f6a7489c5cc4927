/* Any function of one byte. */

typedef struct { Address in, out, scratch; int32_t table; } Lookup;

KERNEL void look_up(const Call *call, const Lookup *layer) {
    const int first = share_first(call, layer->in.row_bytes);
    const uint8_t *row = (const uint8_t *)row_at(call, &layer->in, call->index), *in = row + first;
    const uint8_t *end = row + share_end(call, layer->in.row_bytes), *table = call->weights + layer->table;
    uint8_t *out = (uint8_t *)row_at(call, &layer->out, call->index) + first;
    for (; end - in >= 8; in += 8, out += 8) {
        uint8_t values[8];
        _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) values[i] = table[in[i]];
        _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) out[i] = values[i];
    }
    while (in != end) *out++ = table[*in++];
}
