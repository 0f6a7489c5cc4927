/* Copies of runs of bytes. Cores share the rows. */

/* The part of the output's rows, from `top` to `bottom`, that one source gives. */
typedef struct MAY_ALIAS {
    Address in;
    int32_t top, bottom, first_row, row_step, origin, origin_step, target;
    int32_t runs, from_step, to_step, length;
} CopiedPiece;

typedef struct { Address in, out, scratch; int32_t height, band, pieces, piece_count, fills, fill; } SimdCopy;

/* Each output row has the row that it reads and an offset in that, and each pixel an offset. */
typedef struct { Address in, out, scratch; int32_t height, band, rows, columns, width, channels; } SimdResample;

#define EACH_SHARED_ROW(y, layer) \
    for (int top_ = call->index * (layer).band, rows_ = least((layer).band, (layer).height - top_), \
         y = top_ + share_first(call, rows_), end_ = top_ + share_end(call, rows_); y < end_; y++)

INLINE void copy_run(int8_t *to, const int8_t *from, ptrdiff_t length) {
    for (ptrdiff_t at = 0; at < length - 16; at += 16) {
        store_bytes(to + at, load_bytes(from + at));
        __asm__("" : "+r"(at)); /* or it becomes memcpy, which is slow to start */
    }
    store_bytes(to + length - 16, load_bytes(from + length - 16));
}

/* Each as two chunks, which may overlap. */
INLINE void copy_short_runs(int8_t *to, const int8_t *from, const CopiedPiece *piece, int chunk) {
    const ptrdiff_t last = piece->length - chunk;
    _Pragma("GCC unroll 1") for (int run = piece->runs; run; run--, to += piece->to_step, from += piece->from_step) {
        __builtin_memcpy(to, from, (size_t)chunk);
        __builtin_memcpy(to + last, from + last, (size_t)chunk);
    }
}

KERNEL void simd_copy(const Call *call, const SimdCopy *described) {
    const SimdCopy layer = *described;
    const CopiedPiece *pieces = (const CopiedPiece *)(call->weights + layer.pieces);
    EACH_SHARED_ROW(y, layer) {
        int8_t *out = row_at(call, &layer.out, y);
        for (ptrdiff_t at = 0; layer.fills && at < layer.out.row_bytes; at += 16)
            store_bytes(out + least((int32_t)at, layer.out.row_bytes - 16), same_bytes(layer.fill));
        for (const CopiedPiece *next = pieces; next != pieces + layer.piece_count; next++) {
            if (y < next->top || y >= next->bottom) continue;
            const CopiedPiece piece = *next;
            const int row = y - piece.top;
            const int8_t *from = operand_row(call, &piece.in, piece.first_row + row * piece.row_step) + (piece.origin + row * piece.origin_step);
            int8_t *to = out + piece.target;
            if (piece.length < 4) copy_short_runs(to, from, &piece, 2);
            else if (piece.length < 8) copy_short_runs(to, from, &piece, 4);
            else if (piece.length < 16) copy_short_runs(to, from, &piece, 8);
            else for (ptrdiff_t run = 0; run < piece.runs; run++) copy_run(to + run * piece.to_step, from + run * piece.from_step, piece.length);
        }
    }
}

KERNEL void simd_resample(const Call *call, const SimdResample *described) {
    const SimdResample layer = *described;
    const Integer *rows = (const Integer *)(call->weights + layer.rows), *columns = (const Integer *)(call->weights + layer.columns);
    EACH_SHARED_ROW(y, layer) {
        const int8_t *in = row_at(call, &layer.in, rows[2 * y]) + rows[2 * y + 1];
        int8_t *out = row_at(call, &layer.out, y);
        for (int x = 0; x < layer.width; x++, out += layer.channels) copy_run(out, in + columns[x], layer.channels);
    }
}
