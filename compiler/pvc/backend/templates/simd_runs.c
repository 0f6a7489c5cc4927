/* Walks along runs of bytes, a vector at a time. */

/* This core's share of a run that fills a vector or more. Its last vector moves back to fit. */
#define EACH_VECTOR(at, length, size) \
    for (ptrdiff_t at = (size) * share_first(call, (length) / (size)), \
         last_ = (takes_last(call) ? (length) : (size) * share_end(call, (length) / (size))) - (size); \
         at <= last_; at += at < last_ && last_ - at < (size) ? last_ - at : (size))

/* The rows of this call. */
#define EACH_ROW(y, layer) \
    for (int y = call->index * (layer).band, end_ = least(y + (layer).band, (layer).height); y < end_; y++)

INLINE Bytes clamp_bytes(Bytes bytes, int low, int high) {
    return smaller_bytes(larger_bytes(bytes, same_bytes(low)), same_bytes(high));
}

/* A constant's block is -1. */
INLINE const int8_t *operand_row(const Call *call, const Address *address, int y) {
    if (address->block >= 0) return row_at(call, address, y);
    return (const int8_t *)call->weights + address->offset + (uint32_t)y % address->rows * address->row_bytes;
}
