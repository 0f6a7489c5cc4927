/* Crop, resize, turn and convert colour in one pass over the frame.
 *
 * Each output pixel is the mean of the frame under a box as large as that pixel, and never smaller
 * than one of the frame's. That is area averaging on the way down and bilinear on the way up.
 * The columns go in strips, whose weights serve every row. Within a strip, rows are blended first,
 * since that loop reads memory in order.
 * The frame is always walked as it lies: turns and mirrors only move where a pixel is written.
 */
#include "pvc_image.h"

#define STEP static inline __attribute__((always_inline))
#define LOOP static __attribute__((noinline)) /* so that it has all the registers */

enum { LINE_VALUES = 320, STRIP = 64, WIDEST_BOX = 128 };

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

/* For the bytes of an RGB565 pixel, in their order. */
typedef struct {
    const uint32_t *first, *second;
} colour_tables;

typedef struct {
    axis x, y;
    const uint8_t *corner; /* of the crop */
    int32_t stride, pixel_bytes;
    int32_t packed; /* RGB565 */
    colour_tables tables;
    int32_t lanes; /* a pixel's values in a blended line: 1, 3 or 4 */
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

STEP uint32_t unpack(colour_tables tables, const uint8_t *pixel) {
    return tables.first[pixel[0]] + tables.second[pixel[1]];
}

STEP void blend_pixel(colour_tables tables, uint16_t *restrict line, const uint8_t *upper,
                      const uint8_t *middle, const uint8_t *lower, uint32_t w0, uint32_t w1,
                      uint32_t w2, int add) {
    /* One product weighs both red and blue, and what it leaves of the whole is green. */
    uint32_t rgb = unpack(tables, upper), all = rgb * w0, outer = (rgb & 0xFF00FF) * w0;
    PVC_SETTLE(all, outer)
    rgb = unpack(tables, middle), all += rgb * w1, outer += (rgb & 0xFF00FF) * w1;
    PVC_SETTLE(all, outer)
    rgb = unpack(tables, lower), all += rgb * w2, outer += (rgb & 0xFF00FF) * w2;
    line[0] = (uint16_t)((add ? line[0] : 0) + outer);
    line[1] = (uint16_t)((add ? line[1] : 0) + ((all - outer) >> 8));
    line[2] = (uint16_t)((add ? line[2] : 0) + (outer >> 16));
}

/* A pass blends `rows` (2 or 3) of the frame into the line, or adds them to it. */
STEP void blend(const job *restrict j, uint16_t *restrict line, const uint8_t *upper,
                int32_t pixels, const uint32_t *restrict weights, int rows, int add) {
    const uint32_t w0 = weights[0], w1 = weights[1], w2 = rows == 3 ? weights[2] : 0;
    const uint8_t *middle = upper + (rows == 3 || add || w1 ? j->stride : 0);
    const uint8_t *lower = rows == 3 ? middle + j->stride : middle;
    if (j->packed) {
        const colour_tables tables = j->tables;
        PVC_REPEAT(pixels, 2,
                   blend_pixel(tables, line + 3 * i, upper + 2 * i, middle + 2 * i, lower + 2 * i,
                               w0, w1, w2, add),
                   PVC_MOVE(line, 3 * n) PVC_MOVE(upper, 2 * n) PVC_MOVE(middle, 2 * n)
                   if (rows == 3) { PVC_MOVE(lower, 2 * n) })
        return;
    }
    PVC_REPEAT(pixels * j->lanes, 8,
               line[i] = (uint16_t)((add ? line[i] : 0) + upper[i] * w0 + middle[i] * w1 +
                                    lower[i] * w2),
               PVC_MOVE(line, n) PVC_MOVE(upper, n) PVC_MOVE(middle, n)
               if (rows == 3) { PVC_MOVE(lower, n) })
}

#define BLEND(name, rows, add)                                                        \
    LOOP void name(const job *j, uint16_t *line, const uint8_t *upper, int32_t pixels, \
                   const uint32_t *weights) {                                          \
        blend(j, line, upper, pixels, weights, rows, add);                             \
    }
BLEND(blend_two, 2, 0)
BLEND(blend_three, 3, 0)
BLEND(add_two, 2, 1)

/* The weight of a box's rows, as far as they cover this much of it. All add up to exactly 256. */
STEP uint32_t weight_so_far(uint32_t covered, uint32_t box) {
    return covered >= box ? 256 : (covered * 256 + box / 2) / box;
}

/* Blend the rows under the box at `top`, for `pixels` columns: two or three, and then pairs. */
static void blend_rows(const job *j, uint16_t *line, int32_t top, int32_t column, int32_t pixels) {
    const uint32_t box = (uint32_t)j->y.box, before = top >> 8 & 255;
    const uint32_t rows = (before + box + 255) >> 8;
    const uint8_t *corner = j->corner + (intptr_t)(top >> 16) * j->stride + column * j->pixel_bytes;
    const uint32_t one = weight_so_far(256 - before, box), two = weight_so_far(512 - before, box);
    uint32_t row = rows % 2 && rows > 1 ? 3 : 2, given = weight_so_far(row * 256 - before, box);
    uint32_t weights[3] = {one, two - one, given - two};
    if (row == 3)
        blend_three(j, line, corner, pixels, weights);
    else
        blend_two(j, line, corner, pixels, weights);
    for (; row < rows; row += 2) {
        const uint32_t upper = weight_so_far((row + 1) * 256 - before, box);
        const uint32_t both = weight_so_far((row + 2) * 256 - before, box);
        weights[0] = upper - given, weights[1] = both - upper, given = both;
        add_two(j, line, corner + (intptr_t)row * j->stride, pixels, weights);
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

/* An output pixel, as `taps` columns of a blended line. The first and the last two have weights,
 * in 256ths, and those between them count whole. Of two taps, the last weight is not used. */
typedef struct {
    uint16_t offset, weights[3];
} footprint;

typedef struct {
    int32_t column, pixels; /* of the crop, that the line holds */
    int32_t count, taps;
    footprint feet[STRIP];
} strip;

/* As many output pixels from `index` on as a line has room for. */
LOOP void plan_strip(const job *restrict j, int32_t index, strip *restrict s) {
    const int32_t box = j->x.box, lanes = j->lanes, room = LINE_VALUES / lanes - 1;
    const int32_t most = j->x.to - index < STRIP ? j->x.to - index : STRIP;
    const int32_t column = box_start(&j->x, index) >> 16;
    int32_t count = 0, reach = 0, longest = 2 * 256;
    for (; count < most; count++) {
        const int32_t start = (box_start(&j->x, index + count) >> 8) - column * 256;
        const int32_t before = start & 255;
        if (start + box > room * 256) break;
        s->feet[count].offset = (uint16_t)((start >> 8) * lanes);
        s->feet[count].weights[0] = (uint16_t)(256 - before);
        reach = start + box;
        if (before + box > longest) longest = before + box;
    }
    s->column = column, s->pixels = (reach + 255) >> 8;
    s->count = count, s->taps = (longest + 255) >> 8;
    const int32_t outer = box - (s->taps > 3 ? s->taps - 3 : 0) * 256;
    for (footprint *foot = s->feet; foot != s->feet + count; foot++) {
        const int32_t rest = outer - foot->weights[0], second = rest < 256 ? rest : 256;
        foot->weights[1] = (uint16_t)second, foot->weights[2] = (uint16_t)(rest - second);
    }
}

/* In 65,536ths. With `half`, dividing it by the box rounds just as `mean` does. */
STEP uint32_t weighed(const uint16_t *at, int32_t lanes, int32_t taps, uint32_t w0, uint32_t w1,
                      uint32_t w2, uint32_t half) {
    uint32_t sum = half + at[0] * w0, between = 0;
    PVC_SHORT_LOOP
    for (int32_t tap = 3; tap < taps; tap++) between += *(at += lanes);
    sum += between * 256 + at[lanes] * w1;
    return taps > 2 ? sum + at[2 * lanes] * w2 : sum;
}

STEP void narrow_pixel(const job *restrict j, const footprint *restrict foot,
                       const uint16_t *restrict line, uint8_t *restrict to, int32_t lanes,
                       int32_t taps, int32_t channels, int32_t first, uint32_t half,
                       uint32_t whole) {
    const uint16_t *at = line + foot->offset;
    const uint32_t w0 = foot->weights[0], w1 = foot->weights[1], w2 = foot->weights[2];
    const int32_t colours = lanes == 1 ? 1 : 3;
    uint32_t values[3] = {0, 0, 0};
    PVC_UNROLL
    for (int32_t c = 0; c < colours; c++) {
        values[c] = weighed(at + c, lanes, taps, w0, w1, w2, half) / whole;
        if (lanes == 1 || channels == 3) to[first ? 2 - c : c] = (uint8_t)values[c];
        if (lanes != 1) { PVC_SETTLE(values[c], at) }
    }
    if (lanes != 1 && channels == 1) write_colour(j, to, 1, 0, values[0], values[1], values[2]);
}

STEP void narrow(const job *restrict j, const strip *restrict s, const uint16_t *restrict line,
                 uint8_t *restrict to, int32_t lanes, int32_t taps, int32_t channels, int32_t first,
                 int32_t step, int32_t size) {
    const uint32_t whole = (uint32_t)j->x.box * 256, half = (uint32_t)j->x.box / 2 * 256 + 255;
    const footprint *foot = s->feet;
    const int32_t count = s->count;
    PVC_REPEAT(count, size,
               narrow_pixel(j, foot + i, line, to + i * step, lanes, taps, channels, first, half,
                            whole),
               PVC_MOVE(foot, n) PVC_MOVE(to, n * step))
}

/* The commonest strips have loops of their own. */
#define NARROW(name, ...)                                                             \
    LOOP void name(const job *j, const strip *s, const uint16_t *line, uint8_t *to) { \
        narrow(j, s, line, to, __VA_ARGS__);                                          \
    }
NARROW(narrow_grey_two, 1, 2, 1, 0, 1, 4)
NARROW(narrow_grey_three, 1, 3, 1, 0, 1, 4)
NARROW(narrow_grey, 1, s->taps, 1, 0, j->pixel_step, 1)
NARROW(narrow_colour_two, 3, 2, 3, 0, j->pixel_step, 1)
NARROW(narrow_colour_three, 3, 3, 3, 0, j->pixel_step, 1)
NARROW(narrow_colour_four, 3, 4, 3, 0, j->pixel_step, 1)
NARROW(narrow_luma_three, 3, 3, 1, 0, j->pixel_step, 1)
NARROW(narrow_colour, j->lanes == 3 ? 3 : 4, s->taps, j->channels == 1 ? 1 : 3, j->first_channel,
       j->pixel_step, 1)

/* Write a strip's pixels from a blended line. */
STEP void narrow_line(const job *j, const strip *s, const uint16_t *line, uint8_t *to) {
    const int32_t taps = s->taps;
    if (j->lanes == 1) {
        if (taps > 3 || j->pixel_step != 1) narrow_grey(j, s, line, to);
        else if (taps == 2) narrow_grey_two(j, s, line, to);
        else narrow_grey_three(j, s, line, to);
    } else if (j->lanes == 3 && j->channels == 3 && !j->first_channel && taps <= 4) {
        if (taps == 2) narrow_colour_two(j, s, line, to);
        else if (taps == 3) narrow_colour_three(j, s, line, to);
        else narrow_colour_four(j, s, line, to);
    } else if (j->lanes == 3 && j->channels == 1 && taps <= 3) {
        narrow_luma_three(j, s, line, to);
    } else {
        narrow_colour(j, s, line, to);
    }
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

static void resize(const job *j, uint8_t *picture, int32_t row_step) {
    uint16_t line[LINE_VALUES]; /* the last tap may lie past the blended values, with no weight */
    const int32_t span = (j->x.box >> 8) + 3;
    const int is_wide = span > WIDEST_BOX || span * j->lanes > LINE_VALUES;
    strip s;
    s.count = 1;
    for (int32_t x = j->x.from; x < j->x.to; x += s.count) {
        if (!is_wide) plan_strip(j, x, &s);
        for (int32_t y = j->y.from; y < j->y.to; y++) {
            uint8_t *to = picture + (x - j->x.from) * j->pixel_step + (y - j->y.from) * row_step;
            if (is_wide) {
                write_wide(j, line, box_start(&j->y, y), box_start(&j->x, x), to);
                continue;
            }
            blend_rows(j, line, box_start(&j->y, y), s.column, s.pixels);
            narrow_line(j, &s, line, to);
        }
    }
}

/* For a grey crop of twice the input's size. */
LOOP void halve_row(const job *j, const uint8_t *restrict upper, uint8_t *restrict to) {
    const int32_t count = j->x.to - j->x.from;
    const uint8_t *lower = upper + j->stride;
    PVC_REPEAT(count, 8,
               to[i] = (uint8_t)((upper[2 * i] + upper[2 * i + 1] + lower[2 * i] +
                                  lower[2 * i + 1] + 2) >> 2),
               PVC_MOVE(to, n) PVC_MOVE(upper, 2 * n) PVC_MOVE(lower, 2 * n))
}

STEP void copy_colours(const job *restrict j, const uint8_t *restrict from, uint8_t *restrict to,
                       int packed, int32_t channels) {
    const int32_t step = j->pixel_step, first = j->first_channel;
    const int32_t bytes = packed ? 2 : j->pixel_bytes;
    for (int32_t i = 0, count = j->x.to - j->x.from; i < count; i++, from += bytes) {
        if (packed) {
            const uint32_t rgb = unpack(j->tables, from);
            write_colour(j, to + i * step, channels, first, rgb & 255, rgb >> 8 & 255, rgb >> 16);
        } else {
            write_colour(j, to + i * step, channels, first, from[0], from[1], from[2]);
        }
    }
}

LOOP void copy_words(const pvc_word *restrict from, pvc_word *restrict to, int32_t count) {
    PVC_REPEAT(count, 8, to[i] = from[i], PVC_MOVE(from, n) PVC_MOVE(to, n))
}

STEP void unpack_four(colour_tables tables, const uint8_t *restrict from, pvc_word *restrict to) {
    const uint32_t second = unpack(tables, from + 2), third = unpack(tables, from + 4);
    to[0] = unpack(tables, from) | second << 24;
    to[1] = second >> 8 | third << 16;
    to[2] = third >> 16 | unpack(tables, from + 6) << 8;
}

LOOP void unpack_words(const job *j, const uint8_t *from, pvc_word *to, int32_t fours) {
    const colour_tables tables = j->tables;
    PVC_REPEAT(fours, 2, unpack_four(tables, from + 8 * i, to + 3 * i),
               PVC_MOVE(from, 8 * n) PVC_MOVE(to, 3 * n))
}

LOOP void copy_row(const job *j, const uint8_t *restrict from, uint8_t *restrict to) {
    const int32_t count = j->x.to - j->x.from, step = j->pixel_step;
    if (j->lanes == 1) {
        PVC_REPEAT(count, 4, to[i * step] = from[i], PVC_MOVE(from, n) PVC_MOVE(to, n * step))
    } else if (j->packed && j->channels == 3) {
        copy_colours(j, from, to, 1, 3);
    } else {
        copy_colours(j, from, to, j->packed, j->channels);
    }
}

/* For a crop that has the input's size already, or is grey and twice that size. */
LOOP void copy(const job *j, int32_t ratio, uint8_t *picture, int32_t row_step) {
    const int32_t count = j->x.to - j->x.from, rows = j->y.to - j->y.from;
    const int32_t stride = ratio * j->stride;
    const uint8_t *from =
        j->corner + (intptr_t)j->y.from * stride + ratio * j->x.from * j->pixel_bytes;
    const int to_words =
        j->pixel_step == j->channels && PVC_IS_ALIGNED((uintptr_t)picture | count | row_step);
    const int is_plain = to_words && j->lanes == 1 && PVC_IS_ALIGNED((uintptr_t)from | stride);
    const int unpacks = to_words && j->packed && j->channels == 3 && !j->first_channel;
    const int has_gaps = row_step != count * j->channels || stride != count * j->pixel_bytes;
    const int32_t joined = ratio == 1 && (is_plain || unpacks) && !has_gaps ? rows : 1; /* rows */
    for (int32_t y = 0; y < rows; y += joined) {
        const void *row = from + (intptr_t)y * stride;
        void *to = picture + y * row_step;
        if (ratio == 2) halve_row(j, row, to);
        else if (is_plain) copy_words(row, to, joined * count / 4);
        else if (unpacks) unpack_words(j, row, to, joined * count / 4);
        else copy_row(j, row, to);
    }
}

static void set_window(axis *a, int32_t start, int32_t length) {
    a->from = a->reversed ? a->count - start - length : start;
    a->to = a->from + length;
}

void pvc_resize(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t channels,
                const pvc_box *window, uint8_t *picture) {
    const int32_t format = frame->format, sideways = frame->orientation.quarter_turns & 1;
    const int blue_first = format == PVC_BGR || format == PVC_BGRX;
    job j;
    plan(spec, frame, &j.x, &j.y);
    j.packed = format >= PVC_RGB565_HIGH_FIRST;
    j.tables.first = format == PVC_RGB565_LOW_FIRST ? from_low : from_high;
    j.tables.second = format == PVC_RGB565_LOW_FIRST ? from_high : from_low;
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

    const int32_t ratio = j.lanes == 1 && j.pixel_step == 1 && j.x.kept == 2 * j.x.count ? 2 : 1;
    if (j.x.kept == ratio * j.x.count && j.y.kept == ratio * j.y.count)
        copy(&j, ratio, picture, row_step);
    else
        resize(&j, picture, row_step);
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
