/* L2 normalisation, log-softmax and running sums. ir/ops/fixedpoint.py explains the arithmetic. */

typedef struct {
    Address in, out, scratch;
    int32_t depth, in_zero_point, zero_point, mantissa, right, table, reach, exclusive;
} VectorLayer;

typedef void VectorFunction(int8_t *out, const int8_t *in, const VectorLayer *layer, const uint8_t *weights);

#define ROOT_OF_HALF 1518500250

KERNEL void each_vector(const Call *call, const VectorLayer *layer, VectorFunction *function) {
    const int depth = layer->depth, vectors = (int)((uint32_t)layer->in.row_bytes / (uint32_t)depth);
    const int8_t *in = row_at(call, &layer->in, call->index);
    int8_t *out = row_at(call, &layer->out, call->index);
    for (int i = share_first(call, vectors); i < share_end(call, vectors); i++)
        function(out + i * depth, in + i * depth, layer, call->weights);
}

INLINE int bit_length(int32_t value) {
    int bits = 0;
    while (value >> bits) bits++;
    return bits;
}

KERNEL void normalize_vector(int8_t *out, const int8_t *in, const VectorLayer *layer, const uint8_t *weights) {
    (void)weights;
    const int32_t depth = layer->depth, zero_point = layer->in_zero_point;
    int32_t sum = 0, mantissa = INT32_MAX, shift = 7;
    for (int i = 0; i < depth; i++) sum += (in[i] - zero_point) * (in[i] - zero_point);
    if (sum > 1) {
        const int pairs = (29 - bit_length(sum)) >> 1;
        const int32_t half = shift_right(sum << 2 * pairs >> 1, 1);
        int32_t x = 1 << 28;
        for (int i = 0; i < 5; i++) {
            const int32_t cube = saturating_shift(high_multiply(high_multiply(x, x), x), 6);
            x = saturating_shift(high_multiply(x, 3 << 27) - high_multiply(half, cube), 3);
        }
        mantissa = high_multiply(x, ROOT_OF_HALF) << most(pairs - 11, 0);
        shift += least(pairs - 11, 0);
    }
    for (int i = 0; i < depth; i++)
        out[i] = (int8_t)clamp(rescale(in[i] - zero_point, mantissa, most(shift, 0), most(-shift, 0)), -128, 127);
}

INLINE int32_t logarithm(int32_t value) {
    const int32_t centre = 1805811301; /* 2^(-1/4) */
    const int spare = 31 - bit_length(value), halved_spare = 31 - bit_length(high_multiply(value, ROOT_OF_HALF));
    const int32_t r = least(saturating_shift(high_multiply(value << spare, ROOT_OF_HALF), 1),
                            saturating_shift(value, halved_spare));
    const int32_t power = most(4 * (11 - spare) + 1, 4 * (12 - halved_spare) - 1) * (1 << 23);
    const int32_t p = (int32_t)(((uint32_t)r + (uint32_t)centre + 1) >> 1), q = 2 * (r - centre);
    const int32_t square = high_multiply(q, q), cubic = high_multiply(high_multiply(q, square), 117049297);
    const int32_t series = 1057819769 + q + high_multiply(square, 127690142);
    const int32_t divisor = high_multiply(p, series) + high_multiply(q, 638450708);
    const int32_t rest = high_multiply(shift_right(high_multiply(q, r) + cubic, 6), one_over_one_plus((uint32_t)divisor));
    return saturating_shift(high_multiply(power, 1488522236) + rest, 1);
}

KERNEL void log_softmax_vector(int8_t *out, const int8_t *in, const VectorLayer *layer, const uint8_t *weights) {
    const Integer *table = (const Integer *)(weights + layer->table); /* an exponential, then a difference */
    const int depth = layer->depth;
    int32_t largest = -128, sum = 0;
    for (int i = 0; i < depth; i++) largest = most(largest, in[i]);
    for (int i = 0; i < depth; i++)
        if (largest - in[i] < layer->reach) sum += table[2 * (largest - in[i])];
    const int32_t total = logarithm(sum);
    const int32_t reach = least(layer->reach, -rescale(total + INT32_MIN, layer->mantissa, 0, layer->right));
    for (int i = 0; i < depth; i++) {
        const int distance = largest - in[i];
        const uint32_t exact = distance < reach ? (uint32_t)table[2 * distance + 1] - (uint32_t)total : 1u << 31;
        out[i] = (int8_t)clamp(shift_right((int32_t)exact, 22) + 127, -128, 127);
    }
}

KERNEL void sum_vector(int8_t *out, const int8_t *in, const VectorLayer *layer, const uint8_t *weights) {
    (void)weights;
    const int32_t zero_point = layer->zero_point;
    int32_t sum = -layer->in_zero_point;
    for (int i = 0; i < layer->depth; i++) {
        const int32_t before = sum;
        sum += in[i] - layer->in_zero_point;
        const int32_t steps = rescale(layer->exclusive ? before : sum, layer->mantissa, 19, layer->right);
        out[i] = (int8_t)(clamp(steps, -128 - zero_point, 127 - zero_point) + zero_point);
    }
}
