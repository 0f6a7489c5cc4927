/* Copies input rows into scratch, with their padding, in the order that a kernel reads them. */

/* `count` runs of `size` values from each of `rows` rows, whose runs take turns. With no rows, it
 * is padding. `quick` of the runs are under four values long, and may be copied as four. */
typedef struct MAY_ALIAS { int32_t from, from_step, to, to_step, count, size, rows, quick; } Piece;

/* Staged row y starts from input row `y * step - top`. `padding` is a whole row of it. */
typedef struct { int32_t height, top, step, gap, pitch, padding, pieces, piece_count; } Staging;

/* The input, for one call of `stage`. */
typedef struct { const int8_t *rows, *padding; Address in; Staging staging; int first, end; } Source;

INLINE const int8_t *source_row(const Source *source, int y, int row) {
    const uint32_t at = (uint32_t)(y * source->staging.step - source->staging.top + row * source->staging.gap);
    return at < (uint32_t)source->staging.height ? source->rows + at % source->in.rows * source->in.row_bytes : source->padding;
}

/* In one, two or more chunks of a constant size. The last chunk overlaps the one before it. */
INLINE void stage_runs(const Source *source, const Piece *piece, Input *staged, int chunk, int chunks) {
    const ptrdiff_t last = piece->size - chunk;
    for (int row = 0; row < most(piece->rows, 1); row++, staged += piece->size) {
        Input *start = staged;
        for (int y = source->first; y != source->end; y++, start += source->staging.pitch) {
            const int8_t *from = piece->rows ? source_row(source, y, row) + piece->from : source->padding;
            Input *to = start;
            int count = piece->count;
            do {
                if (chunks == 2) stage_values(to, from, chunk);
                if (chunks > 2) {
                    ptrdiff_t i = 0;
                    do EACH(half, 2) stage_values(to + i + 16 * half, from + i + 16 * half, 16);
                    while ((i += chunk) < last);
                    stage_values(to + last + 16, from + last + 16, 16);
                }
                stage_values(to + last, from + last, least(chunk, 16));
                to += piece->to_step, from += piece->from_step;
            } while (--count);
        }
    }
}

/* Three rows at once, so that each copy may spill over into the place of the next. */
INLINE void stage_quickly(const Source *source, const Piece *piece, Input *staged) {
    for (int y = source->first; y != source->end; y++, staged += source->staging.pitch) {
        const int8_t *rows[3];
        Input *to = staged;
        EACH(i, 3) rows[i] = source_row(source, y, i) + piece->from;
        for (ptrdiff_t x = 0; x != piece->quick * piece->from_step; x += piece->from_step, to += piece->to_step)
            EACH(i, 3) stage_values(to + i * piece->size, rows[i] + x, 4);
    }
}

KERNEL void stage(const Call *call, const Address *in, const Staging *staging, int channel, int first, int end, Input *staged) {
    const int8_t *padding = (const int8_t *)call->weights + staging->padding;
    const Source source = {row_at(call, in, 0) + channel, padding, *in, *staging, first, end};
    const Piece *pieces = (const Piece *)(call->weights + staging->pieces);
    for (const Piece *next = pieces; next != pieces + source.staging.piece_count; next++) {
        Piece piece = *next;
        Input *to = staged + piece.to;
        if (piece.quick) {
            stage_quickly(&source, &piece, to);
            to += piece.quick * piece.to_step, piece.from += piece.quick * piece.from_step, piece.count -= piece.quick;
        }
        if (piece.size > 32) stage_runs(&source, &piece, to, 32, 3);
        else if (piece.size > 16) stage_runs(&source, &piece, to, 16, 2);
        else if (piece.size == 16) stage_runs(&source, &piece, to, 16, 1);
        else if (piece.size >= 8) stage_runs(&source, &piece, to, 8, 2);
        else if (piece.size >= 4) stage_runs(&source, &piece, to, 4, 2);
        else if (piece.size >= 2) stage_runs(&source, &piece, to, 2, 2);
        else stage_runs(&source, &piece, to, 1, 1);
    }
}

/* What one core does of a call: some of its rows, or some of its tiles. */
typedef struct { int top, bottom, first, end; } Share;

INLINE Share share_of(const Call *call, int band, int height, int tiles, int by_rows) {
    const int top = call->index * band, rows = least(band, height - top);
    if (by_rows) return (Share){top + share_first(call, rows), top + share_end(call, rows), 0, tiles};
    return (Share){top, top + rows, share_first(call, tiles), share_end(call, tiles)};
}
