/* Crop, resize, turn and convert colour in one pass over the frame.
 *
 * Each output pixel is the mean of the frame under a box as large as that pixel, and never smaller
 * than one of the frame's. That is area averaging on the way down and bilinear on the way up.
 * Rows are blended first, a strip of columns at a time, since that loop reads memory in order.
 * The frame is always walked as it lies: turns and mirrors only move where a pixel is written.
 */
#include "pvc_image.h"

#define STEP static inline __attribute__((always_inline))
#define LOOP static __attribute__((noinline)) /* so that it has all the registers */

enum { LINE_VALUES = 384 };

/* One of the frame's axes. */
typedef struct {
    int32_t size;        /* of the frame */
    int32_t first, kept; /* the crop */
    int32_t count;       /* of output pixels */
    int32_t bar;         /* the input's pixels before those, in a letterbox */
    int32_t from, to;    /* those of them that are written, in the frame's order */
    int32_t reversed;
    int32_t step; /* between output pixels, in 65,536ths of the frame's */
    int32_t lead; /* where the first one's box begins, in the same unit */
    int32_t box;  /* in 256ths */
} axis;

/* `margins` holds the upright picture's first one on this axis, and its last two places on. */
static void start_axis(axis *a, int32_t size, int32_t count, const int32_t *margins) {
    const int32_t before = (margins[a->reversed ? 2 : 0] * size + 32768) >> 16;
    const int32_t after = (margins[a->reversed ? 0 : 2] * size + 32768) >> 16;
    a->size = size, a->count = count, a->bar = 0;
    a->first = before < size ? before : size - 1;
    a->kept = size - a->first > after ? size - a->first - after : 1;
}

/* `length` * `times` / `over`, rounded, and at least 1. */
static int32_t in_proportion(int32_t length, int32_t times, int32_t over) {
    const int32_t rounded = (length * times + over / 2) / over;
    return rounded ? rounded : 1;
}

static void finish_axis(axis *a) {
    a->step = (a->kept << 16) / a->count;
    a->lead = a->step >= 1 << 16 ? 0 : a->step / 2 - (1 << 15) + 128;
    a->box = a->step > 1 << 16 ? a->step >> 8 : 256;
}

static void plan(const pvc_preprocessing *spec, const pvc_frame *frame, axis *x, axis *y) {
    int32_t turns = frame->orientation.quarter_turns & 3, sideways = turns & 1;
    int32_t mirror = frame->orientation.mirror != 0, flip = frame->orientation.flip != 0;
    x->reversed = (turns >= 2) ^ (sideways ? flip : mirror);
    y->reversed = (turns == 1 || turns == 2) ^ (sideways ? mirror : flip);
    start_axis(x, frame->width, sideways ? spec->height : spec->width, spec->margins + sideways);
    start_axis(y, frame->height, sideways ? spec->width : spec->height, spec->margins + !sideways);
    const int wide = x->kept * y->count > y->kept * x->count;
    axis *longer = wide ? x : y, *shorter = wide ? y : x;
    if (spec->letterbox) {
        const int32_t count = in_proportion(longer->count, shorter->kept, longer->kept);
        shorter->bar = (shorter->count - count) / 2;
        shorter->count = count;
    } else if (!spec->stretch) {
        const int32_t kept = in_proportion(shorter->kept, longer->count, shorter->count);
        longer->first += (longer->kept - kept) / 2;
        longer->kept = kept;
    }
    finish_axis(x);
    finish_axis(y);
}

/* Where an output pixel's box begins within the crop, in 65,536ths of the frame's pixels. */
static int32_t box_start(const axis *a, int32_t index) {
    int32_t start = a->lead + index * a->step, last = (((a->kept << 8) - a->box) << 8) + 255;
    return start < 0 ? 0 : start > last ? last : start;
}

typedef struct {
    axis x, y;
    const uint8_t *corner; /* of the crop */
    int32_t stride, pixel_bytes;
    int32_t packed;                           /* RGB565 */
    const uint32_t *from_first, *from_second; /* its tables, in the order of its bytes */
    int32_t lanes;                            /* a pixel's values in a blended line: 1, 3 or 4 */
    int32_t channels;
    int32_t first_channel;          /* where lane 0 goes: 0 or 2 */
    uint32_t first_luma, last_luma; /* BT.601, as a sensor's own Y, for lanes 0 and 2 */
    int32_t pixel_step;             /* bytes between the outputs of neighbouring columns */
} job;

enum { RED_LUMA = 19595, GREEN_LUMA = 38470, BLUE_LUMA = 7471 };

/* What each byte of RGB565 adds to a word of 0x00BBGGRR. A colour's top bits repeat below it. */
#define HIGH(n) (((n) >> 3) * 33 >> 2 | (((n) & 7) << 5 | ((n) & 7) >> 1) << 8)
#define LOW(n) ((n) >> 5 << 10 | ((n) & 31) * 33 >> 2 << 16)
#define FOUR(f, n) f(n), f(n + 1), f(n + 2), f(n + 3)
#define SIXTEEN(f, n) FOUR(f, n), FOUR(f, n + 4), FOUR(f, n + 8), FOUR(f, n + 12)
#define SIXTY_FOUR(f, n) SIXTEEN(f, n), SIXTEEN(f, n + 16), SIXTEEN(f, n + 32), SIXTEEN(f, n + 48)
#define ALL(f) {SIXTY_FOUR(f, 0), SIXTY_FOUR(f, 64), SIXTY_FOUR(f, 128), SIXTY_FOUR(f, 192)}
static const uint32_t from_high[256] = ALL(HIGH), from_low[256] = ALL(LOW);

STEP uint32_t unpack(const job *j, const uint8_t *pixel) {
    return j->from_first[pixel[0]] + j->from_second[pixel[1]];
}

/* A pass blends `rows` (1 or 2) of the frame into the line, or adds them to it. */
STEP void blend(const job *restrict j, uint16_t *restrict line, const uint8_t *restrict upper,
                int32_t pixels, uint32_t upper_weight, uint32_t lower_weight, int rows, int add) {
    const uint8_t *lower = upper + (rows - 1) * j->stride;
    if (!j->packed) {
        const int32_t values = pixels * j->lanes;
        PVC_UNROLL
        for (int32_t i = 0; i < values; i++)
            line[i] = (uint16_t)((add ? line[i] : 0) + upper[i] * upper_weight +
                                 (rows == 2 ? lower[i] * lower_weight : 0));
        return;
    }
    for (const uint16_t *end = line + 3 * pixels; line != end; upper += 2, lower += 2, line += 3) {
        const uint32_t above = unpack(j, upper), below = rows == 2 ? unpack(j, lower) : 0;
        /* One product weighs both red and blue, and what it leaves of the whole is green. */
        const uint32_t outer =
            (above & 0xFF00FF) * upper_weight + (below & 0xFF00FF) * lower_weight;
        const uint32_t middle = (above * upper_weight + below * lower_weight - outer) >> 8;
        line[0] = (uint16_t)((add ? line[0] : 0) + outer);
        line[1] = (uint16_t)((add ? line[1] : 0) + middle);
        line[2] = (uint16_t)((add ? line[2] : 0) + (outer >> 16));
    }
}

LOOP void blend_pass(const job *j, uint16_t *line, const uint8_t *upper, int32_t pixels,
                     uint32_t upper_weight, uint32_t lower_weight, int add) {
    if (add)
        blend(j, line, upper, pixels, upper_weight, lower_weight, 2, 1);
    else if (lower_weight)
        blend(j, line, upper, pixels, upper_weight, lower_weight, 2, 0);
    else
        blend(j, line, upper, pixels, upper_weight, 0, 1, 0);
}

/* The weight of a box's rows, as far as they cover this much of it. All add up to exactly 256. */
STEP uint32_t weight_so_far(int32_t covered, int32_t box) {
    return covered >= box ? 256 : (uint32_t)((covered * 256 + box / 2) / box);
}

/* Blend the rows under the box at `top`, in pairs, for `pixels` columns. */
static void blend_rows(const job *j, uint16_t *line, int32_t top, int32_t column, int32_t pixels) {
    const int32_t box = j->y.box, before = top >> 8 & 255, rows = (before + box + 255) >> 8;
    const uint8_t *corner = j->corner + (intptr_t)(top >> 16) * j->stride + column * j->pixel_bytes;
    uint32_t given = 0;
    for (int32_t row = 0, end = 2 - rows % 2; row < rows; row = end, end += 2) {
        uint32_t upper = weight_so_far((row + 1) * 256 - before, box);
        uint32_t both = weight_so_far(end * 256 - before, box);
        blend_pass(j, line, corner + (intptr_t)row * j->stride, pixels, upper - given, both - upper,
                   row > 0);
        given = both;
    }
}

STEP void write_colour(const job *j, uint8_t *to, int32_t channels, int32_t first_channel,
                       uint32_t first, uint32_t middle, uint32_t last) {
    if (channels == 1) {
        to[0] = (uint8_t)((j->first_luma * first + GREEN_LUMA * middle + j->last_luma * last +
                           32768) >> 16);
        return;
    }
    to[first_channel] = (uint8_t)first;
    to[1] = (uint8_t)middle;
    to[2 - first_channel] = (uint8_t)last;
}

/* A box's mean, from the sum of its columns and the parts of the outer two that it misses. */
STEP uint32_t mean(uint32_t sum, uint32_t outside, uint32_t box) {
    return (sum - (outside >> 8) + box / 2) / box;
}

STEP void narrow(const job *restrict j, const uint16_t *restrict line, uint32_t start,
                 int32_t count, uint8_t *restrict to, int32_t lanes, int32_t colours) {
    const uint32_t box = (uint32_t)j->x.box, step = (uint32_t)j->x.step;
    const int32_t pixel_step = j->pixel_step;
    for (const uint32_t stop = start + (uint32_t)count * step;;) {
        const uint32_t end = (start >> 8) + box - 1, before = start >> 8 & 255, after = ~end & 255;
        const uint16_t *at = line + (start >> 16) * lanes, *last = line + (end >> 8) * lanes;
        uint32_t sum[3], outside[3];
        for (int32_t c = 0; c < colours; c++)
            sum[c] = at[c], outside[c] = at[c] * before + last[c] * after;
        PVC_SHORT_LOOP
        while (at != last) {
            at += lanes;
            for (int32_t c = 0; c < colours; c++) sum[c] += at[c];
        }
        for (int32_t c = 0; c < colours; c++) sum[c] = mean(sum[c], outside[c], box);
        if (colours == 1)
            *to = (uint8_t)sum[0];
        else
            write_colour(j, to, j->channels, j->first_channel, sum[0], sum[1], sum[2]);
        if ((start += step) == stop) return;
        to += pixel_step;
    }
}

/* Write `count` pixels from a blended line. The first one's box begins at `start` in it. */
LOOP void narrow_line(const job *j, const uint16_t *line, uint32_t start, int32_t count,
                      uint8_t *to) {
    if (j->lanes == 1)
        narrow(j, line, start, count, to, 1, 1);
    else if (j->lanes == 3)
        narrow(j, line, start, count, to, 3, 3);
    else
        narrow(j, line, start, count, to, 4, 3);
}

/* One pixel whose box is wider than the line. */
LOOP void write_wide(const job *j, uint16_t *line, int32_t top, int32_t start, uint8_t *to) {
    const int32_t lanes = j->lanes, room = LINE_VALUES / lanes, end = (start >> 8) + j->x.box - 1;
    const int32_t first = start >> 16, last = end >> 8;
    uint32_t values[3];
    for (int32_t c = 0; c < (lanes == 1 ? 1 : 3); c++) {
        uint32_t sum = 0, outside = 0;
        for (int32_t column = first, i = room; column <= last; column++, i++) {
            if (i == room) {
                blend_rows(j, line, top, column, last - column < room ? last - column + 1 : room);
                i = 0;
            }
            sum += line[i * lanes + c];
            if (column == first) outside += line[i * lanes + c] * (uint32_t)(start >> 8 & 255);
            if (column == last) outside += line[i * lanes + c] * (uint32_t)(~end & 255);
        }
        values[c] = mean(sum, outside, (uint32_t)j->x.box);
    }
    if (lanes == 1)
        *to = (uint8_t)values[0];
    else
        write_colour(j, to, j->channels, j->first_channel, values[0], values[1], values[2]);
}

static void resize_row(const job *j, uint16_t *line, int32_t top, uint8_t *row) {
    const axis *x = &j->x;
    const int32_t room = LINE_VALUES / j->lanes;
    for (int32_t index = x->from, count; index < x->to; index += count) {
        const int32_t start = box_start(x, index), column = start >> 16;
        const int32_t end = column + room < x->kept ? column + room : x->kept;
        const int32_t last_start = ((end << 8) - x->box) * 256 + 255;
        uint8_t *to = row + (index - x->from) * j->pixel_step;
        count = 1;
        if (start > last_start) {
            write_wide(j, line, top, start, to);
            continue;
        }
        if (start == x->lead + index * x->step) count += (last_start - start) / x->step;
        if (count > x->to - index) count = x->to - index;
        const int32_t reach = ((start + (count - 1) * x->step) >> 8) + x->box + 255;
        blend_rows(j, line, top, column, (reach >> 8) - column);
        narrow_line(j, line, (uint32_t)start & 0xFFFF, count, to);
    }
}

STEP void copy_colours(const job *restrict j, const uint8_t *restrict from, uint8_t *restrict to,
                       int packed, int32_t channels) {
    const int32_t step = j->pixel_step, first = j->first_channel;
    const int32_t bytes = packed ? 2 : j->pixel_bytes;
    for (int32_t i = 0, count = j->x.to - j->x.from; i < count; i++, from += bytes) {
        if (packed) {
            const uint32_t rgb = unpack(j, from);
            write_colour(j, to + i * step, channels, first, rgb & 255, rgb >> 8 & 255, rgb >> 16);
        } else {
            write_colour(j, to + i * step, channels, first, from[0], from[1], from[2]);
        }
    }
}

/* For a crop that has the input's size already. */
LOOP void copy_row(const job *j, const uint8_t *restrict from, uint8_t *restrict to) {
    const int32_t count = j->x.to - j->x.from, step = j->pixel_step;
    if (j->lanes == 1 && step == 1) {
        PVC_UNROLL
        for (int32_t i = 0; i < count; i++) to[i] = from[i];
    } else if (j->lanes == 1) {
        PVC_UNROLL
        for (int32_t i = 0; i < count; i++) to[i * step] = from[i];
    } else if (j->packed && j->channels == 3) {
        copy_colours(j, from, to, 1, 3);
    } else {
        copy_colours(j, from, to, j->packed, j->channels);
    }
}

static void set_window(axis *a, int32_t start, int32_t length) {
    a->from = a->reversed ? a->count - start - length : start;
    a->to = a->from + length;
}

void pvc_resize(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t channels,
                const pvc_box *window, uint8_t *picture) {
    uint16_t line[LINE_VALUES];
    const int32_t format = frame->format, sideways = frame->orientation.quarter_turns & 1;
    const int blue_first = format == PVC_BGR || format == PVC_BGRX;
    job j;
    plan(spec, frame, &j.x, &j.y);
    j.packed = format >= PVC_RGB565_HIGH_FIRST;
    j.from_first = format == PVC_RGB565_LOW_FIRST ? from_low : from_high;
    j.from_second = format == PVC_RGB565_LOW_FIRST ? from_high : from_low;
    j.lanes = format == PVC_GREY ? 1 : format == PVC_RGBX || format == PVC_BGRX ? 4 : 3;
    j.pixel_bytes = j.packed ? 2 : j.lanes;
    j.stride = frame->stride;
    j.corner = frame->pixels + (intptr_t)j.y.first * j.stride + j.x.first * j.pixel_bytes;
    j.channels = channels;
    j.first_channel = blue_first == (spec->bgr != 0) ? 0 : 2;
    j.first_luma = blue_first ? BLUE_LUMA : RED_LUMA;
    j.last_luma = blue_first ? RED_LUMA : BLUE_LUMA;
    set_window(sideways ? &j.y : &j.x, window->x, window->width);
    set_window(sideways ? &j.x : &j.y, window->y, window->height);
    j.pixel_step = sideways ? window->width * channels : channels;
    int32_t row_step = sideways ? channels : window->width * channels;
    if (j.x.reversed) picture += (j.x.to - j.x.from - 1) * j.pixel_step, j.pixel_step *= -1;
    if (j.y.reversed) picture += (j.y.to - j.y.from - 1) * row_step, row_step *= -1;

    const int same_size = j.x.kept == j.x.count && j.y.kept == j.y.count;
    for (int32_t index = j.y.from; index < j.y.to; index++) {
        uint8_t *row = picture + (index - j.y.from) * row_step;
        if (same_size)
            copy_row(&j, j.corner + (intptr_t)index * j.stride + j.x.from * j.pixel_bytes, row);
        else
            resize_row(&j, line, box_start(&j.y, index), row);
    }
}

void pvc_filled_part(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *part) {
    axis x, y;
    plan(spec, frame, &x, &y);
    const int sideways = frame->orientation.quarter_turns & 1;
    const axis *across = sideways ? &y : &x, *down = sideways ? &x : &y;
    part->x = across->bar, part->width = across->count;
    part->y = down->bar, part->height = down->count;
}

static int32_t within(int32_t place, const axis *a) {
    return place < 0 ? 0 : place > a->size ? a->size : place;
}

/* Whole pixels: the span covers every one of the frame's that it touches. */
static void span_to_frame(const axis *a, int32_t *start, int32_t *length) {
    int32_t from = a->reversed ? a->count + a->bar - *start - *length : *start - a->bar;
    int32_t low = from * a->kept / a->count;
    int32_t high = ((from + *length) * a->kept + a->count - 1) / a->count;
    *start = within(a->first + low, a);
    *length = *length ? within(a->first + high, a) - *start : 0;
}

static int32_t fine_place(const axis *a, int32_t place) {
    const int64_t offset = ((int64_t)place * a->step + (PVC_FINE << 15)) >> 20;
    return offset > a->size ? a->size : offset < -a->size ? 0 : within(a->first + (int32_t)offset, a);
}

static void fine_span_to_frame(const axis *a, int32_t *start, int32_t *length) {
    const int32_t from = a->reversed ? (a->count + a->bar) * PVC_FINE - *start - *length
                                     : *start - a->bar * PVC_FINE;
    *start = fine_place(a, from);
    *length = fine_place(a, from + *length) - *start;
}

static void to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box, int fine) {
    axis x, y;
    plan(spec, frame, &x, &y);
    if (frame->orientation.quarter_turns & 1) {
        int32_t left = box->x, width = box->width;
        box->x = box->y, box->width = box->height;
        box->y = left, box->height = width;
    }
    if (fine) {
        fine_span_to_frame(&x, &box->x, &box->width);
        fine_span_to_frame(&y, &box->y, &box->height);
    } else {
        span_to_frame(&x, &box->x, &box->width);
        span_to_frame(&y, &box->y, &box->height);
    }
}

void pvc_box_to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box) {
    to_frame(spec, frame, box, 0);
}

void pvc_fine_box_to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box) {
    to_frame(spec, frame, box, 1);
}
