/* Any function of one byte. */

typedef struct { Address in, out, scratch; int32_t height, band, table; } SimdLookup;

KERNEL void simd_look_up(const Call *call, const SimdLookup *described) {
    const SimdLookup layer = *described;
    const Table table = load_table(call->weights + layer.table);
    EACH_ROW(y, layer) {
        const int8_t *in = row_at(call, &layer.in, y);
        int8_t *out = row_at(call, &layer.out, y);
        EACH_VECTOR(at, layer.in.row_bytes, TABLE_BYTES) look_up_bytes(out + at, in + at, &table);
    }
}
