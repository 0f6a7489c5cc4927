/* Sums and products of two tensors. A row is some runs, along which neither is broadcast. */

enum { LINEAR_SUM, RESCALED_SUM, PRODUCT };

/* `scales` are the output's, and then each input's. Their biases are the inputs' zero points, negated. */
typedef struct {
    Address in, out, scratch, other;
    int32_t height, band, runs, length, in_step, other_step;
    int32_t method, first, second, addend, shift, scales, zero_point, low, high;
} SimdBinary;

INLINE Sums combine(Sums a, Sums b, const SimdBinary *layer, const Scales *scales, int method) {
    if (method == LINEAR_SUM) {
        a = add_sums(same_sums(layer->addend), multiply_sums(a, same_sums(layer->first)));
        return shift_sums(add_sums(a, multiply_sums(b, same_sums(layer->second))), layer->shift);
    }
    a = add_sums(a, load_sums(scales[1].bias));
    b = add_sums(b, load_sums(scales[2].bias));
    if (method == PRODUCT) return rescale_sums(multiply_sums(a, b), load_scaling(scales), 0);
    a = rescale_sums(a, load_scaling(scales + 1), 0);
    b = rescale_sums(b, load_scaling(scales + 2), 0);
    return rescale_sums(add_sums(a, multiply_sums(b, same_sums(layer->second))), load_scaling(scales), 0);
}

INLINE void combine_rows(const Call *call, const SimdBinary layer, int method) {
    const Scales *scales = (const Scales *)(call->weights + layer.scales);
    EACH_ROW(y, layer) {
        const int8_t *first = operand_row(call, &layer.in, y), *second = operand_row(call, &layer.other, y);
        int8_t *out = row_at(call, &layer.out, y);
        for (int run = 0; run < layer.runs; run++, first += layer.in_step, second += layer.other_step, out += layer.length) {
            EACH_VECTOR(at, layer.length, 16) {
                const Bytes a = load_bytes(first + at), b = load_bytes(second + at);
                Sums sums[2];
                EACH(h, 2) sums[h] = combine(widen_half(a, h), widen_half(b, h), &layer, scales, method);
                store_bytes(out + at, clamp_bytes(narrow(sums[0], sums[1], layer.zero_point), layer.low, layer.high));
            }
        }
    }
}

KERNEL void simd_linear(const Call *call, const SimdBinary *layer) { combine_rows(call, *layer, LINEAR_SUM); }
KERNEL void simd_sum(const Call *call, const SimdBinary *layer) { combine_rows(call, *layer, RESCALED_SUM); }
KERNEL void simd_product(const Call *call, const SimdBinary *layer) { combine_rows(call, *layer, PRODUCT); }
