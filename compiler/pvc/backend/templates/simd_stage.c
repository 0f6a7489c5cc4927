/* Copies input rows into scratch, with their padding, in the order that a kernel reads them. */

/* `count` runs of `size` values from each of `rows` rows, whose runs take turns. With no rows, it
 * is padding. `quick` of the runs are under four values long, and may be copied as four. */
typedef struct MAY_ALIAS { int32_t from, from_step, to, to_step, count, size, rows, quick; } Piece;

/* Staged row y starts from input row `y * step - top`. `padding` is a whole row of it. */
typedef struct { int32_t height, top, step, gap, pitch, padding, pieces, piece_count; } Staging;

/* In chunks of a constant size. The last chunk overlaps the one before it. */
INLINE void stage_chunks(Input *to, const int8_t *from, const Piece piece, int count, int chunk, int chunks) {
    const ptrdiff_t last = piece.size - chunk;
    do {
        if (chunks == 2) stage_values(to, from, chunk);
        if (chunks > 2) {
            ptrdiff_t i = 0;
            do EACH(half, 2) stage_values(to + i + 16 * half, from + i + 16 * half, 16);
            while ((i += chunk) < last);
            stage_values(to + last + 16, from + last + 16, 16);
        }
        stage_values(to + last, from + last, least(chunk, 16));
        to += piece.to_step, from += piece.from_step;
    } while (--count);
}

INLINE void stage_runs(Input *to, const int8_t *from, const Piece piece, int count) {
    if (piece.size > 32) stage_chunks(to, from, piece, count, 32, 3);
    else if (piece.size > 16) stage_chunks(to, from, piece, count, 16, 2);
    else if (piece.size == 16) stage_chunks(to, from, piece, count, 16, 1);
    else if (piece.size >= 8) stage_chunks(to, from, piece, count, 8, 2);
    else if (piece.size >= 4) stage_chunks(to, from, piece, count, 4, 2);
    else if (piece.size >= 2) stage_chunks(to, from, piece, count, 2, 2);
    else stage_chunks(to, from, piece, count, 1, 1);
}

KERNEL void stage(const Call *call, const Address *in, const Staging *described, int channel, int first, int end, Input *staged) {
    const Staging staging = *described;
    const Address source = *in;
    const int8_t *padding = (const int8_t *)call->weights + staging.padding;
    const int8_t *base = (const int8_t *)call->blocks[source.block] + source.offset + channel;
    const Piece *pieces = (const Piece *)(call->weights + staging.pieces);
#define ROW(y) ((uint32_t)(y) < (uint32_t)staging.height ? base + (uint32_t)(y) % source.rows * source.row_bytes : padding)
    for (const Piece *next = pieces; next != pieces + staging.piece_count; next++) {
        const Piece piece = *next;
        Input *to = staged + piece.to;
        for (int y = first; y < end; y++, to += staging.pitch) {
            const int top = y * staging.step - staging.top;
            if (piece.quick) { /* each copy spills over into the place of the next */
                const int8_t *rows[3];
                Input *at = to;
                EACH(i, 3) rows[i] = ROW(top + i * staging.gap) + piece.from;
                for (ptrdiff_t x = 0; x != piece.quick * piece.from_step; x += piece.from_step, at += piece.to_step)
                    EACH(i, 3) stage_values(at + i * piece.size, rows[i] + x, 4);
            }
            int row = 0;
            do {
                const int8_t *from = piece.rows ? ROW(top + row * staging.gap) + piece.from : padding;
                stage_runs(to + piece.quick * piece.to_step + row * piece.size, from + piece.quick * piece.from_step, piece, piece.count - piece.quick);
            } while (++row < piece.rows);
        }
    }
#undef ROW
}

/* What one core does of a call: some of its rows, or some of its tiles. */
typedef struct { int top, bottom, first, end; } Share;

INLINE Share share_of(const Call *call, int band, int height, int tiles, int by_rows) {
    const int top = call->index * band, rows = least(band, height - top);
    if (by_rows) return (Share){top + share_first(call, rows), top + share_end(call, rows), 0, tiles};
    return (Share){top, top + rows, share_first(call, tiles), share_end(call, tiles)};
}
