/* From a camera's frame to a model's input: crop, turn, resize, convert colour, binarise, quantise.
 *
 * Like the rest of this runtime it is integer C99 with no mutable globals and no heap, so every
 * target, and training on the desktop, gets the same bytes from the same frame.
 */
#ifndef PVC_IMAGE_H
#define PVC_IMAGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_LARGEST_SIDE 16384 /* of a frame or an input, in pixels */

/* Each name gives the order of the bytes in memory. */
enum {
    PVC_GREY,
    PVC_RGB,
    PVC_BGR,
    PVC_RGBX,
    PVC_BGRX,
    PVC_RGB565_HIGH_FIRST, /* the ESP32's camera driver */
    PVC_RGB565_LOW_FIRST   /* OpenMV */
};
enum { PVC_BINARIZE_OFF, PVC_BINARIZE_AUTO, PVC_BINARIZE_DARK, PVC_BINARIZE_LIGHT };
enum { PVC_FRAME_USABLE, PVC_FRAME_DARK, PVC_FRAME_BRIGHT, PVC_FRAME_BLANK };

/* What makes a frame upright: first the turn, then the mirror and the flip. */
typedef struct {
    int32_t quarter_turns; /* clockwise, 0 to 3 */
    int32_t mirror;        /* swap left and right */
    int32_t flip;          /* swap top and bottom */
} pvc_orientation;

typedef struct {
    const uint8_t *pixels;
    int32_t width, height;
    int32_t stride; /* bytes from one row to the next */
    int32_t format;
    pvc_orientation orientation;
} pvc_frame;

typedef struct {
    int32_t width, height;
    int32_t channels; /* 1 or 3 */
    int32_t bgr;      /* blue comes first */
    int32_t stretch;  /* keep the whole frame, where the default crops its centre to shape */
    int32_t binarize;
    int32_t letterbox; /* keep the whole frame and its shape, with bars beside it */
    int32_t padding;   /* the grey level of those bars */
    int32_t yuv;       /* the channels are Y, U and V */
    /* What is left out of the upright frame at its left, top, right and bottom, in 65,536ths. */
    int32_t margins[4];
    uint8_t table[3][256]; /* the input's byte, by channel and pixel value */
} pvc_preprocessing;

typedef struct {
    int32_t x, y, width, height;
} pvc_box;

typedef struct {
    int32_t quality; /* PVC_FRAME_USABLE, or why no answer should be drawn from this frame */
    pvc_box track;   /* round the binarised line, in the input's pixels; all 0 without one */
} pvc_view;

/* Write a model's input. `input` holds width * height * channels bytes, and is the only memory
 * that is needed beside 2 KiB of stack. */
void pvc_preprocess(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *input,
                    pvc_view *view);

/* Write `count` rows of that input, from row `first` on. `spec` must not binarise. */
void pvc_preprocess_rows(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t first,
                         int32_t count, uint8_t *rows);

/* The view that goes with those rows. A usable frame shows that it is within a few of them. */
void pvc_judge(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_view *view);

/* pvc_preprocess, short of the last step: what the model sees, from 0 (black) to 255. */
void pvc_picture(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *picture,
                 pvc_view *view);

/* The last step, in place. */
void pvc_quantize(const pvc_preprocessing *spec, uint8_t *picture);

/* Turn a box in the input's pixels into one in the frame's own, to draw it there. */
void pvc_box_to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box);

/* The same for a box in 16ths of those pixels. It is rounded, and cut off at the frame's edges. */
#define PVC_FINE 16
void pvc_fine_box_to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box);

/* The part of the input that the frame fills: all of it, but for a letterbox's bars. */
void pvc_filled_part(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *part);

/* Two steps of pvc_picture. Resizing writes a window of the filled part, row after row, and a grey
 * frame gives one channel. Binarising takes one byte a pixel, and leaves the line as 255 on 0. */
void pvc_resize(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t channels,
                const pvc_box *window, uint8_t *picture);
void pvc_binarize(uint8_t *grey, int32_t width, int32_t height, int32_t mode, pvc_box *track);

/* Four values at a time, at an address that is a multiple of 4. Every target is little-endian. */
typedef uint32_t __attribute__((may_alias)) pvc_word;
#define PVC_EACH_BYTE 0x01010101u
#define PVC_IS_ALIGNED(address) (((uintptr_t)(address) & 3) == 0)

/* Compilers unroll too little on a microcontroller, and vectorise even the shortest loops.
 *
 * PVC_REPEAT does `body` for `count` values of `i`, in turns of `size`. After each turn, `advance`
 * moves the pointers on by `n` with PVC_MOVE, and `i` starts again. That hides them from the
 * optimiser, which would rewrite them into offsets that cost an instruction for each access.
 * Elsewhere it is one plain loop, so use no such pointer after it. */
#if defined(__XTENSA__) || defined(__thumb__)
#define PVC_UNROLL _Pragma("GCC unroll 8")
#define PVC_MOVE(pointer, by) pointer += by; __asm__("" : "+r"(pointer));
#define PVC_SETTLE(a, b) __asm__ volatile("" : "+r"(a), "+r"(b)); /* before more is loaded */
#define PVC_TURNS(turns, size, body, advance)                                 \
    _Pragma("GCC unroll 1") for (int32_t to_go = turns, n = size; to_go;) {   \
        _Pragma("GCC unroll 16") for (int32_t i = 0; i < size; i++) { body; } \
        advance PVC_MOVE(to_go, -1)                                           \
    }
#define PVC_REPEAT(count, size, body, advance)               \
    PVC_TURNS((uint32_t)(count) / size, size, body, advance) \
    PVC_TURNS((uint32_t)(count) % size, 1, body, advance)
#else
#define PVC_UNROLL
#define PVC_MOVE(pointer, by) pointer += by;
#define PVC_SETTLE(a, b)
#define PVC_REPEAT(count, size, body, advance) \
    (void)(size);                              \
    for (int32_t i = 0, n = count; i < n; i++) { body; }
#endif
#ifdef __clang__
#define PVC_SHORT_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)")
#else
#define PVC_SHORT_LOOP
#endif

#ifdef __cplusplus
}
#endif
#endif
