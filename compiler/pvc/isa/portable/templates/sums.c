/* The 32-bit sums of eight channels. */

#define EACH_CHANNEL _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++)

typedef struct MAY_ALIAS { int32_t bias[8], mantissa[8], left[8], right[8]; } ChannelScales;
typedef struct { int32_t of[8]; } ChannelSums;

KERNEL void store_channels(int8_t *out, const ChannelSums *sums, const ChannelScales *scales, int zero_point, int kept) {
    for (int i = 0; i < kept; i++) {
        const int32_t sum = (int32_t)((uint32_t)sums->of[i] + (uint32_t)scales->bias[i]);
        const int32_t scaled = rescale(sum, scales->mantissa[i], scales->left[i], scales->right[i]);
        out[i] = (int8_t)(clamp(scaled, -128 - zero_point, 127 - zero_point) + zero_point);
    }
}
