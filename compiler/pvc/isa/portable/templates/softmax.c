/* Softmax, from a table of exponentials by distance below the largest input. */

typedef struct { Address in, out, scratch; int32_t depth, powers, reach; } Softmax;

INLINE int32_t saturating_shift(int32_t value, int bits) {
    const int32_t limit = INT32_MAX >> bits;
    return value > limit ? INT32_MAX : value < -limit ? INT32_MIN : value * (1 << bits);
}

/* 1 / (1 + x) for x in Q0.31, by three Newton-Raphson steps from 48/17 - 32/17 * (1 + x) / 2. */
INLINE int32_t one_over_one_plus(uint32_t fraction) {
    const int32_t half = (int32_t)((fraction >> 1) + (1u << 30));
    int32_t x = 1515870810 + high_multiply(half, -1010580540);
    for (int i = 0; i < 3; i++) x += saturating_shift(high_multiply(x, (1 << 29) - high_multiply(half, x)), 2);
    return saturating_shift(x, 1);
}

KERNEL void softmax(const Call *call, const Softmax *layer) {
    const Integer *powers = (const Integer *)(call->weights + layer->powers);
    const int depth = layer->depth, reach = layer->reach;
    const int vectors = (int)((uint32_t)layer->in.row_bytes / (uint32_t)depth);
    for (int vector = share_first(call, vectors); vector < share_end(call, vectors); vector++) {
        const int8_t *in = row_at(call, &layer->in, call->index) + vector * depth;
        int8_t *out = row_at(call, &layer->out, call->index) + vector * depth;
        int32_t largest = -128;
        for (int i = 0; i < depth; i++) largest = most(largest, in[i]);
        uint32_t sum = 0; /* in Q12.19; from 2^29 on, every probability rounds to zero */
        for (int i = 0; i < depth && sum < 1u << 29; i++)
            if (largest - in[i] < reach) sum += (uint32_t)shift_right(powers[largest - in[i]], 12);
        int bits = 20;
        while (sum >> bits) bits++;
        const int32_t reciprocal = one_over_one_plus((sum << (32 - bits)) - (1u << 31));
        for (int i = 0; i < depth; i++) {
            const int counts = largest - in[i] < reach && bits + 3 < 32;
            const int32_t steps = counts ? shift_right(high_multiply(reciprocal, powers[largest - in[i]]), bits + 3) : 0;
            out[i] = (int8_t)least(steps - 128, 127);
        }
    }
}
