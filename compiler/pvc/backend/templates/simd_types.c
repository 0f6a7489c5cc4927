/* What the SIMD kernels share with the file `simd.c` of each instruction set. simd_plain.c says
 * what such a file defines. The constants have one layout, so this source compiles anywhere. */

/* For a count that is constant once its function is inlined. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define EACH(i, count) _Pragma("clang loop unroll(full)") for (int i = 0, i##_end = (count); i < i##_end; i++)
#else
#define EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0, i##_end = (count); i < i##_end; i++)
#endif

typedef int8_t Bytes __attribute__((vector_size(16)));

/* Of eight channels. */
typedef struct MAY_ALIAS {
    int32_t bias[8], mantissa[8];
    int32_t down[8], up[8];   /* the right shift, negated, and the left shift */
    int32_t unsigned_bias[8]; /* for inputs that are staged plus 128 */
    int64_t halves[8];        /* both roundings' halves: of the even channels, and then the odd */
} Scales;

/* A tile is the Scales of eight channels, and then their filters: four weights of each in turn. */
typedef struct {
    const uint8_t *tile;
    int tile_bytes, depth; /* filters are padded with zeros to a multiple of eight */
} Filters;

/* SINGLY is for weights of -128, two of whose products overflow 16 bits. */
typedef enum { USUAL, BY_DOTS, SINGLY } Method;

INLINE const Scales *scales_of(Filters filters, int tile) {
    return (const Scales *)(filters.tile + tile * filters.tile_bytes);
}

INLINE Bytes load_bytes(const void *from) {
    Bytes bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

INLINE Bytes same_bytes(int value) { return (Bytes){0} + (int8_t)value; }
INLINE void store_bytes(void *to, Bytes bytes) { __builtin_memcpy(to, &bytes, sizeof bytes); }

/* The first `count` bytes, fewer than 16. */
INLINE void store_some(int8_t *to, Bytes bytes, int count) {
    int8_t all[16];
    const int8_t *from = all;
    store_bytes(all, bytes);
    EACH(bit, 4) {
        const int size = 8 >> bit;
        if (count & size) __builtin_memcpy(to, from, (size_t)size), to += size, from += size;
    }
}

INLINE void store_half(int8_t *to, Bytes bytes, int half) {
    typedef int64_t Halves __attribute__((vector_size(16)));
    const int64_t eight = ((Halves)bytes)[half];
    __builtin_memcpy(to, &eight, sizeof eight);
}
