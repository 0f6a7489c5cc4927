/* Crop, resize, turn and convert colour in one pass over the frame.
 *
 * Each output pixel is the mean of the frame under a box as large as that pixel, and never smaller
 * than one of the frame's. That is area averaging on the way down and bilinear on the way up.
 * Rows are blended first, a strip of columns at a time, since that loop reads memory in order.
 * The frame is always walked as it lies: turns and mirrors only move where a pixel is written.
 */
#include "pvc_image.h"

#define STEP static inline __attribute__((always_inline))

enum { LINE_VALUES = 384 };

/* One of the frame's axes. */
typedef struct {
    int32_t size;        /* of the frame */
    int32_t first, kept; /* the crop */
    int32_t count;       /* of output pixels */
    int32_t reversed;
    int32_t step; /* between output pixels, in 65,536ths of the frame's */
    int32_t box;  /* in 256ths */
} axis;

static void finish_axis(axis *a) {
    a->first = (a->size - a->kept) / 2;
    a->step = (a->kept << 16) / a->count;
    a->box = a->step > 1 << 16 ? a->step >> 8 : 256;
}

static void plan(const pvc_preprocessing *spec, const pvc_frame *frame, axis *x, axis *y) {
    int32_t turns = frame->orientation.quarter_turns & 3, sideways = turns & 1;
    int32_t mirror = frame->orientation.mirror != 0, flip = frame->orientation.flip != 0;
    x->size = x->kept = frame->width;
    y->size = y->kept = frame->height;
    x->count = sideways ? spec->height : spec->width;
    y->count = sideways ? spec->width : spec->height;
    x->reversed = (turns >= 2) ^ (sideways ? flip : mirror);
    y->reversed = (turns == 1 || turns == 2) ^ (sideways ? mirror : flip);
    if (!spec->stretch) {
        int wide = x->size * y->count > y->size * x->count;
        axis *cut = wide ? x : y, *whole = wide ? y : x;
        cut->kept = (whole->size * cut->count + whole->count / 2) / whole->count;
        if (cut->kept == 0) cut->kept = 1;
    }
    finish_axis(x);
    finish_axis(y);
}

/* Where an output pixel's box begins within the crop, in 256ths of the frame's pixels. */
STEP int32_t box_start(const axis *a, int32_t index) {
    if (a->step >= 1 << 16) return (index * a->step) >> 8;
    int32_t start = (index * a->step + a->step / 2 - (1 << 15) + 128) >> 8;
    int32_t last = (a->kept - 1) << 8;
    return start < 0 ? 0 : start > last ? last : start;
}

STEP void add_rgb565(uint16_t *restrict line, const uint8_t *restrict row, int32_t pixels,
                     int32_t high_byte, uint32_t weight, int first) {
    for (; pixels--; row += 2, line += 3) {
        uint32_t high = row[high_byte], low = row[1 - high_byte];
        uint32_t green = (high & 7) << 3 | low >> 5, blue = low & 31;
        line[0] = (uint16_t)((first ? 0 : line[0]) + ((high & 0xF8) | high >> 5) * weight);
        line[1] = (uint16_t)((first ? 0 : line[1]) + (green << 2 | green >> 4) * weight);
        line[2] = (uint16_t)((first ? 0 : line[2]) + (blue << 3 | blue >> 2) * weight);
    }
}

STEP void add_row(uint16_t *restrict line, const uint8_t *restrict row, int32_t format,
                  int32_t pixels, int32_t lanes, uint32_t weight, int first) {
    if (format >= PVC_RGB565_HIGH_FIRST) {
        add_rgb565(line, row, pixels, format == PVC_RGB565_LOW_FIRST, weight, first);
        return;
    }
    for (int32_t i = 0; i < pixels * lanes; i++)
        line[i] = (uint16_t)((first ? 0 : line[i]) + row[i] * weight);
}

/* Blend the rows under one box, for `pixels` columns. Their weights add up to exactly 256. */
static void blend_rows(uint16_t *line, const pvc_frame *frame, const axis *y, int32_t start,
                       int32_t column, int32_t pixels, int32_t lanes) {
    int32_t pixel_bytes = frame->format >= PVC_RGB565_HIGH_FIRST ? 2 : lanes;
    const uint8_t *row =
        frame->pixels + (intptr_t)(y->first + (start >> 8)) * frame->stride + column * pixel_bytes;
    int32_t covered = 256 - (start & 255);
    for (uint32_t given = 0; given < 256; covered += 256, row += frame->stride) {
        uint32_t due = covered >= y->box ? 256 : (uint32_t)((covered * 256 + y->box / 2) / y->box);
        if (due == given) continue;
        if (given == 0)
            add_row(line, row, frame->format, pixels, lanes, due, 1);
        else
            add_row(line, row, frame->format, pixels, lanes, due - given, 0);
        given = due;
    }
}

typedef struct {
    const pvc_frame *frame;
    axis x, y;
    int32_t channels;
    int32_t red_lane, red_channel; /* 0 or 2; blue is the other */
    int32_t pixel_step;            /* bytes between the outputs of neighbouring columns */
} job;

STEP void write_pixel(uint8_t *to, const uint32_t *value, int32_t lanes, int32_t channels,
                      int32_t red_lane, int32_t red_channel) {
    if (lanes == 1) {
        to[0] = (uint8_t)value[0];
        if (channels == 3) to[1] = to[2] = (uint8_t)value[0];
        return;
    }
    uint32_t red = red_lane ? value[2] : value[0], blue = red_lane ? value[0] : value[2];
    if (channels == 1) { /* BT.601, as a sensor's own Y */
        to[0] = (uint8_t)((19595 * red + 38470 * value[1] + 7471 * blue + 32768) >> 16);
        return;
    }
    to[red_channel] = (uint8_t)red;
    to[1] = (uint8_t)value[1];
    to[2 - red_channel] = (uint8_t)blue;
}

/* `lanes` is a constant wherever this is inlined, so the loops over colours unroll. */
STEP void resize_row(const job *j, uint16_t *line, int32_t top, uint8_t *to, int32_t lanes) {
    const axis *x = &j->x;
    const int32_t colours = lanes == 1 ? 1 : 3, room = LINE_VALUES / lanes;
    const int32_t channels = j->channels, red_lane = j->red_lane, red_channel = j->red_channel;
    const int32_t pixel_step = j->pixel_step, count = x->count, box = x->box;
    uint32_t value[3];
    int32_t base = 0, end = 0; /* the columns that `line` holds */

    if (x->kept == count) {
        for (; base < count; base = end) {
            end = base + room < count ? base + room : count;
            blend_rows(line, j->frame, &j->y, top, x->first + base, end - base, lanes);
            for (const uint16_t *at = line; at < line + (end - base) * lanes; at += lanes) {
                for (int32_t c = 0; c < colours; c++) value[c] = (at[c] + 128u) >> 8;
                write_pixel(to, value, lanes, channels, red_lane, red_channel);
                to += pixel_step;
            }
        }
        return;
    }
    for (int32_t index = 0; index < count; index++, to += pixel_step) {
        int32_t start = box_start(x, index), column = start >> 8, last = (start + box - 1) >> 8;
        uint32_t before = (uint32_t)start & 255, after = (uint32_t)-(start + box) & 255;
        uint32_t outside[3]; /* the parts of the first and last columns that the box misses */
        if (last >= end) {
            base = column;
            end = base + room < x->kept ? base + room : x->kept;
            blend_rows(line, j->frame, &j->y, top, x->first + base, end - base, lanes);
        }
        const uint16_t *at = line + (column - base) * lanes;
        for (int32_t c = 0; c < colours; c++) value[c] = 0, outside[c] = at[c] * before;
        for (;;) {
            const uint16_t *stop = line + ((last < end ? last + 1 : end) - base) * lanes;
            for (; at < stop; at += lanes)
                for (int32_t c = 0; c < colours; c++) value[c] += at[c];
            if (last < end) break;
            base = end; /* the box is wider than `line` */
            end = base + room <= last ? base + room : last + 1;
            blend_rows(line, j->frame, &j->y, top, x->first + base, end - base, lanes);
            at = line;
        }
        for (int32_t c = 0; c < colours; c++) {
            uint32_t sum = value[c] - ((outside[c] + at[c - lanes] * after) >> 8);
            value[c] = (sum + (uint32_t)box / 2) / (uint32_t)box;
        }
        write_pixel(to, value, lanes, channels, red_lane, red_channel);
    }
}

void pvc_resize(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t channels,
                uint8_t *picture) {
    uint16_t line[LINE_VALUES];
    int32_t format = frame->format, sideways = frame->orientation.quarter_turns & 1;
    job j;
    plan(spec, frame, &j.x, &j.y);
    j.frame = frame;
    j.channels = channels;
    j.red_lane = format == PVC_BGR || format == PVC_BGRX ? 2 : 0;
    j.red_channel = spec->bgr ? 2 : 0;
    j.pixel_step = sideways ? spec->width * channels : channels;
    int32_t row_step = sideways ? channels : spec->width * channels;
    if (j.x.reversed) picture += (j.x.count - 1) * j.pixel_step, j.pixel_step = -j.pixel_step;
    if (j.y.reversed) picture += (j.y.count - 1) * row_step, row_step = -row_step;

    for (int32_t index = 0; index < j.y.count; index++) {
        int32_t top = box_start(&j.y, index);
        uint8_t *to = picture + index * row_step;
        if (format == PVC_GREY)
            resize_row(&j, line, top, to, 1);
        else if (format == PVC_RGBX || format == PVC_BGRX)
            resize_row(&j, line, top, to, 4);
        else
            resize_row(&j, line, top, to, 3);
    }
}

static void span_to_frame(const axis *a, int32_t *start, int32_t *length) {
    int32_t from = a->reversed ? a->count - *start - *length : *start;
    int32_t low = from * a->kept / a->count;
    int32_t high = ((from + *length) * a->kept + a->count - 1) / a->count;
    *start = a->first + low;
    *length = *length ? high - low : 0;
}

void pvc_box_to_frame(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_box *box) {
    axis x, y;
    plan(spec, frame, &x, &y);
    if (frame->orientation.quarter_turns & 1) {
        int32_t left = box->x, width = box->width;
        box->x = box->y, box->width = box->height;
        box->y = left, box->height = width;
    }
    span_to_frame(&x, &box->x, &box->width);
    span_to_frame(&y, &box->y, &box->height);
}
