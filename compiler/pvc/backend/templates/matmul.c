/* The product of two computed matrices. A band of the first one's rows is widened to 16 bits, less
 * its zero point, and so is one tile of the second's after another. Two cores share the tiles. */

typedef int16_t MAY_ALIAS Centred;

/* The dot product of one row with each of `count` columns, which follow one another. */
typedef void Dots(Integer *sums, const Centred *columns, const Centred *row, int count, int lanes);

typedef struct {
    Address in, second, out, scratch;
    int32_t rows, height, columns, depth, lanes, band, tile;
    int32_t zero_points[2], mantissa, left, right, is_small, zero_point;
} MatrixProduct;

INLINE const int8_t *matrix_row(const Call *call, const Address *address, int y) {
    if (address->block >= 0) return row_at(call, address, y);
    return (const int8_t *)call->weights + address->offset + y * address->row_bytes;
}

/* A loop of a known length is unrolled for a microcontroller, and vectorised for the others. */
#define IN_EIGHTS(count, statement)                                                                      \
    do {                                                                                                 \
        int first = 0;                                                                                   \
        for (; first + 8 <= (count); first += 8) UNROLL(8) for (int k = 0; k < 8; k++) { const int i = first + k; statement; } \
        for (int i = first; i < (count); i++) statement;                                                 \
    } while (0)

KERNEL void centre_row(Centred *restrict to, const int8_t *restrict from, int count, int lanes, int zero_point) {
    IN_EIGHTS(count, to[i] = (Centred)(from[i] - zero_point));
    for (int i = count; i < lanes; i++) to[i] = 0;
}

INLINE int8_t scaled_byte(int32_t sum, int32_t mantissa, int32_t addend, int shift) {
    const int32_t high = (int32_t)((int64_t)(opaque(sum) * 4) * mantissa >> 32);
    return (int8_t)clamp((high + addend + 2 * (sum >> 31)) >> shift, -128, 127);
}

KERNEL void store_products(int8_t *restrict out, const Integer *restrict sums, int count, const MatrixProduct *layer) {
    const int32_t mantissa = layer->mantissa, zero_point = layer->zero_point;
    const int left = layer->left, right = layer->right;
    if (layer->is_small) {
        /* As rescale_small, with the zero point inside the shift. */
        const int32_t addend = 1 + (1 << right) + zero_point * (2 << right);
        IN_EIGHTS(count, out[i] = scaled_byte(sums[i], mantissa, addend, right + 1));
        return;
    }
    for (int i = 0; i < count; i++)
        out[i] = (int8_t)(clamp(rescale(sums[i], mantissa, left, right), -128 - zero_point, 127 - zero_point) + zero_point);
}

KERNEL void multiply_matrices(const Call *call, const MatrixProduct *layer, Dots *dots) {
    const int lanes = layer->lanes, depth = layer->depth, quads = (layer->columns + 3) >> 2;
    const int first = 4 * share_first(call, quads), end = least(4 * share_end(call, quads), layer->columns);
    Integer *sums = scratch_at(call, &layer->scratch);
    Centred *tile = (Centred *)(sums + layer->tile), *band = tile + layer->tile * lanes;
    const int last = least((call->index + 1) * layer->band, layer->rows);
    for (int top = call->index * layer->band, bottom; top < last; top = bottom) {
        const int matrix = (int)((uint32_t)top / (uint32_t)layer->height);
        const int8_t *second = matrix_row(call, &layer->second, matrix);
        bottom = least((matrix + 1) * layer->height, last);
        for (int y = top; y < bottom; y++)
            centre_row(band + (y - top) * lanes, matrix_row(call, &layer->in, y), depth, lanes, layer->zero_points[0]);
        for (int x = first; x < end; x += layer->tile) {
            const int count = least(layer->tile, end - x), padded = (count + 3) & ~3;
            for (int i = 0; i < padded; i++)
                centre_row(tile + i * lanes, second + (x + least(i, count - 1)) * depth, depth, lanes, layer->zero_points[1]);
            for (int y = top; y < bottom; y++) {
                dots(sums, tile, band + (y - top) * lanes, padded, lanes);
                store_products(row_at(call, &layer->out, y) + x, sums, count, layer);
            }
        }
    }
}
