#define INLINE static inline __attribute__((always_inline, unused))
#define MAY_ALIAS __attribute__((may_alias))
#define STEP static __attribute__((noinline, used)) void

/* One copy serves every layer, as code costs flash and cache. */
#ifdef __clang__
#define KERNEL static __attribute__((noinline, unused))
#else
#define KERNEL static __attribute__((noinline, noclone, unused))
#endif

/* The compilers for microcontrollers do not unroll by themselves, and the others vectorise. */
#if defined(__XTENSA__) || defined(__thumb__)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(turns) PRAGMA(GCC unroll turns)
#else
#define UNROLL(turns)
#endif

/* LLVM's Xtensa back end crashes on a small shift plus some multiples of 256, if it sees both. */
INLINE int32_t opaque(int32_t value) {
#if defined(__XTENSA__) && defined(__clang__)
    __asm__("" : "+r"(value));
#endif
    return value;
}

/* It would see a layer's offsets in any kernel that has only one caller. */
INLINE const void *opaque_layer(const void *layer) {
#if defined(__XTENSA__) && defined(__clang__)
    __asm__("" : "+r"(layer));
#endif
    return layer;
}

typedef uint32_t MAY_ALIAS Word;
typedef int32_t MAY_ALIAS Integer;

typedef int16_t MAY_ALIAS Lane; /* a gathered input */
#define LANE_BYTES ((int)sizeof(Lane))

/* Widens some channels of some pixels to lanes. */
typedef struct { int32_t from_step, to_step, channels; } Run;
typedef void Gather(void *to, const int8_t *from, int pixels, const Run *run);

/* One call of a step, which computes a band of rows. */
typedef struct {
    void *const *blocks;
    const uint8_t *weights;
    void *scratch; /* this core's own, or NULL on the first */
    int index;
    int part, split; /* cores share the call in 2^split parts */
    void (*barrier)(void *context);
    void *context;
} Call;

/* A buffer that holds some rows of a tensor: row y is at `y % rows`. */
typedef struct { int32_t block, offset; uint32_t rows; int32_t row_bytes; } Address;

INLINE int8_t *row_at(const Call *call, const Address *address, int y) {
    return (int8_t *)call->blocks[address->block] + address->offset + (uint32_t)y % address->rows * address->row_bytes;
}

INLINE uint8_t *shared_scratch(const Call *call, const Address *address) {
    return (uint8_t *)call->blocks[address->block] + address->offset;
}

/* This core's own, given the first core's. */
INLINE void *own(const Call *call, void *scratch) { return call->scratch ? call->scratch : scratch; }
INLINE void *scratch_at(const Call *call, const Address *address) { return own(call, shared_scratch(call, address)); }

INLINE void wait_at_barrier(const Call *call) {
    if (call->barrier) call->barrier(call->context);
}

/* This core's share of `count` things. */
INLINE int takes_last(const Call *call) { return (call->part + 1) >> call->split; }
INLINE int takes(const Call *call, int item) { return (item & ((1 << call->split) - 1)) == call->part; }
INLINE int share_first(const Call *call, int count) { return count * call->part >> call->split; }
INLINE int share_end(const Call *call, int count) { return (count * call->part + count) >> call->split; }

INLINE int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t clamp(int32_t value, int32_t low, int32_t high) { return least(most(value, low), high); }

/* TensorFlow Lite's fixed-point arithmetic. Halves go up in the product, and away from zero in
 * the shift and the division. */
INLINE int32_t high_multiply(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31); }

INLINE int32_t shift_right(int32_t value, int bits) {
    const int32_t mask = (int32_t)((1u << bits) - 1);
    return (value >> bits) + ((value & mask) > (mask >> 1) + (value < 0));
}

INLINE int32_t divide_away(int32_t value, int32_t divisor) {
    return (value < 0 ? value - divisor / 2 : value + divisor / 2) / divisor;
}

INLINE int32_t rescale(int32_t value, int32_t mantissa, int left, int right) {
    return shift_right(high_multiply((int32_t)((uint32_t)value << left), mantissa), right);
}

/* The same in fewer steps, for a value that stays below 2^29 and a right shift below 29. */
INLINE int32_t rescale_small(int32_t value, int32_t mantissa, int left, int right) {
    const int32_t high = (int32_t)((int64_t)(opaque(value) * (4 << left)) * mantissa >> 32);
    return (high + 1 + (right ? (1 << right) + 2 * (value >> 31) : 0)) >> (right + 1);
}
