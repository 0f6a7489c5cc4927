/* A depthwise convolution. Each channel has `filter_bytes`: its Scale, and then its weights. */
typedef struct {
    Address in, out, scratch;
    Window window;
    int32_t channels, width, out_width, left, column_step, column_gap, window_width;
    int32_t filters, filter_bytes, in_zero_point, zero_point;
} ScalarDepthwise;
