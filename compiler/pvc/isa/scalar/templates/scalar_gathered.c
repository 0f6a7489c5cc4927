/* For any convolution, on patches that are gathered first. */

KERNEL void gather_scalar(void *to, const int8_t *from, int pixels, const Run *run) {
    const int channels = run->channels, from_step = run->from_step, to_step = run->to_step;
    for (uint8_t *row = to; pixels; pixels--, row += to_step, from += from_step) {
        Lane *lane = (Lane *)row;
        const int8_t *byte = from;
        for (const int8_t *end = from + (channels & ~3); byte != end; byte += 4, lane += 4)
            UNROLLED for (int i = 0; i < 4; i++) lane[i] = byte[i];
        if (channels & 2) *lane++ = *byte++, *lane++ = *byte++;
        if (channels & 1) *lane = *byte;
    }
}

KERNEL void multiply_scalar(const Gemm *gemm) { multiply_all(gemm, LANE_BYTES, gemm->layer->positions); }
