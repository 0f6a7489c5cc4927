/* The order of the steps, the check for unusable frames, bars, YUV and quantisation. */
#include "pvc_image.h"

enum {
    DARK_LEVEL = 24,
    BRIGHT_LEVEL = 248,
    FEW_SHIFT = 6, /* a frame is dark or bright unless 1 value in 64 is not */
    BLANK_SPREAD = 2,
    PIECE = 64 /* pixels that are judged at a time, where there is no whole picture */
};

/* What a picture has yet to show, to count as usable. */
typedef struct {
    int32_t not_dark, not_bright; /* values */
    int32_t flat;                 /* all pixels so far are like the first */
} doubts;

static doubts first_doubts(int32_t values) {
    const doubts all = {(values >> FEW_SHIFT) + 1, (values >> FEW_SHIFT) + 1, 1};
    return all;
}

/* These searches stop at the first proof, which a usable frame gives within a few rows. */
static int32_t still_wanted(const uint8_t *values, int32_t count, uint32_t invert, uint32_t least,
                            int32_t wanted) {
    while (wanted && count) {
        const int32_t some = wanted < count ? wanted : count;
        count -= some;
        const uint8_t *at = values + count;
        wanted -= some; /* and each value that is outside gives one back */
        PVC_REPEAT(some, 8, wanted += (int32_t)(((at[i] ^ invert) - least) >> 31), PVC_MOVE(at, n))
    }
    return wanted;
}

static int varies(const uint8_t *values, int32_t count, int32_t channels, const uint8_t *first) {
    for (int32_t at = 0; at < count; at += channels)
        for (int32_t channel = 0; channel < channels; channel++) {
            int32_t difference = values[at + channel] - first[channel];
            if (difference > BLANK_SPREAD || difference < -BLANK_SPREAD) return 1;
        }
    return 0;
}

/* The quality of a picture that ends with these values. `first` is its first pixel. */
static int32_t weigh(doubts *left, const uint8_t *values, int32_t count, int32_t channels,
                     const uint8_t *first) {
    left->not_dark = still_wanted(values, count, 0, DARK_LEVEL, left->not_dark);
    left->not_bright = still_wanted(values, count, 255, 255 - BRIGHT_LEVEL, left->not_bright);
    left->flat = left->flat && !varies(values, count, channels, first);
    if (left->not_dark) return PVC_FRAME_DARK;
    return left->not_bright ? PVC_FRAME_BRIGHT : left->flat ? PVC_FRAME_BLANK : PVC_FRAME_USABLE;
}

static int32_t resized_channels(const pvc_preprocessing *spec, const pvc_frame *frame) {
    return spec->binarize || frame->format == PVC_GREY ? 1 : spec->channels;
}

/* The filled part alone, with no gaps between its rows. Bars would pass for a usable frame. */
static void fill(const pvc_preprocessing *spec, const pvc_frame *frame, const pvc_box *part,
                 uint8_t *picture, pvc_view *view) {
    const int32_t channels = resized_channels(spec, frame);
    const int32_t values = part->width * part->height * channels;
    const pvc_box window = {0, 0, part->width, part->height};
    doubts left = first_doubts(values);
    left.flat = !spec->binarize;
    pvc_resize(spec, frame, channels, &window, picture);
    view->quality = weigh(&left, picture, values, channels, picture);
    view->track.x = view->track.y = view->track.width = view->track.height = 0;
    if (!spec->binarize) return;
    pvc_binarize(picture, part->width, part->height, spec->binarize, &view->track);
    if (view->track.width) view->track.x += part->x, view->track.y += part->y;
    /* A thin line on a black or a white floor is all that a line follower needs. */
    if (view->track.width) view->quality = PVC_FRAME_USABLE;
}

void pvc_judge(const pvc_preprocessing *spec, const pvc_frame *frame, pvc_view *view) {
    const int32_t channels = resized_channels(spec, frame);
    uint8_t first[3], values[3 * PIECE];
    pvc_box part, piece = {0, 0, 1, 1};
    pvc_filled_part(spec, frame, &part);
    pvc_resize(spec, frame, channels, &piece, first);
    doubts left = first_doubts(part.width * part.height * channels);
    view->track.x = view->track.y = view->track.width = view->track.height = 0;
    for (piece.y = part.height - 1; piece.y >= 0; piece.y--)
        for (piece.x = 0; piece.x < part.width; piece.x += PIECE) {
            piece.width = part.width - piece.x < PIECE ? part.width - piece.x : PIECE;
            pvc_resize(spec, frame, channels, &piece, values);
            view->quality = weigh(&left, values, piece.width * channels, channels, first);
            if (view->quality == PVC_FRAME_USABLE) return;
        }
}

static void grey_to_colour(uint8_t *picture, int32_t pixels) {
    for (; pixels % 8; pixels--) {
        uint8_t *to = picture + 3 * (pixels - 1);
        to[0] = to[1] = to[2] = picture[pixels - 1];
    }
    if (!pixels) return;
    const uint8_t *from = picture + pixels - 8; /* from the end, so that no level is lost unread */
    for (uint8_t *to = picture + 3 * (pixels - 8);;) {
        PVC_UNROLL
        for (int32_t i = 7; i >= 0; i--) to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
        if (to == picture) return;
        PVC_MOVE(from, -8) PVC_MOVE(to, -24)
    }
}

static void paint(uint8_t *from, const uint8_t *to, uint8_t level) {
    PVC_UNROLL
    while (from != to) *from++ = level;
}

/* Move the rows of the filled part to their places, the last one first, and paint the rest. */
static void add_bars(const pvc_preprocessing *spec, const pvc_box *part, int32_t rows,
                     uint8_t *picture) {
    const int32_t whole = spec->width * spec->channels, filled = part->width * spec->channels;
    const uint8_t level = spec->binarize ? 0 : (uint8_t)spec->padding;
    uint8_t *const top = picture + part->y * whole, *painted = picture + rows * whole;
    for (int32_t y = part->height - 1; y >= 0; y--) {
        uint8_t *from = top + y * filled, *to = top + y * whole + part->x * spec->channels;
        if (to != from) {
            PVC_UNROLL
            for (int32_t i = filled - 1; i >= 0; i--) to[i] = from[i];
        }
        paint(to + filled, painted, level);
        painted = to;
    }
    paint(picture, painted, level);
}

/* BT.601 with the analogue weights for U and V, as OpenCV's RGB2YUV has them, in 16,384ths. */
static void to_yuv(uint8_t *pixel, int32_t pixels) {
    for (const uint8_t *end = pixel + 3 * pixels; pixel != end; pixel += 3) {
        const int32_t red = pixel[0], blue = pixel[2], middle = (128 << 14) + 8192;
        const int32_t y = (4899 * red + 9617 * pixel[1] + 1868 * blue + 8192) >> 14;
        const int32_t v = (14369 * (red - y) + middle) >> 14;
        pixel[0] = (uint8_t)y;
        pixel[1] = (uint8_t)((8061 * (blue - y) + middle) >> 14);
        pixel[2] = (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v);
    }
}

/* The steps after `fill`, for some rows of the picture. `part` is what the frame fills of those. */
static void complete(const pvc_preprocessing *spec, const pvc_frame *frame, const pvc_box *part,
                     int32_t rows, uint8_t *picture) {
    if (resized_channels(spec, frame) != spec->channels)
        grey_to_colour(picture + part->y * spec->width * 3, part->width * part->height);
    if (spec->letterbox) add_bars(spec, part, rows, picture);
    if (spec->yuv && spec->channels == 3) to_yuv(picture, spec->width * rows);
}

void pvc_picture(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *picture,
                 pvc_view *view) {
    pvc_box part;
    pvc_filled_part(spec, frame, &part);
    fill(spec, frame, &part, picture + part.y * spec->width * spec->channels, view);
    complete(spec, frame, &part, spec->height, picture);
}

/* Most tables leave a level as it is, or flip its top bit. `flip` has four such bytes. */
static int only_flips(const pvc_preprocessing *spec, uint32_t flip) {
    uint32_t differing = 0;
    for (int32_t channel = 0; channel < spec->channels; channel++) {
        const pvc_word *table = (const pvc_word *)(const void *)spec->table[channel];
        uint32_t levels = 0x03020100;
        PVC_REPEAT(64, 8, differing |= table[i] ^ levels ^ flip; levels += 4 * PVC_EACH_BYTE;
                   PVC_SETTLE(levels, differing), PVC_MOVE(table, n))
    }
    return !differing;
}

static void quantize(const pvc_preprocessing *spec, uint8_t *picture, int32_t pixels) {
    const int32_t values = pixels * spec->channels;
    const uint32_t flip = spec->table[0][0] * PVC_EACH_BYTE;
    if (PVC_IS_ALIGNED(picture) && only_flips(spec, flip)) {
        if (!flip) return;
        pvc_word *words = (pvc_word *)(void *)picture;
        PVC_REPEAT(values >> 2, 16, words[i] ^= flip, PVC_MOVE(words, n))
        for (int32_t i = values & ~3; i < values; i++) picture[i] ^= (uint8_t)flip;
        return;
    }
    const uint8_t *first = spec->table[0], *second = spec->table[1], *third = spec->table[2];
    if (spec->channels == 1) {
        PVC_UNROLL
        for (int32_t i = 0; i < pixels; i++) picture[i] = first[picture[i]];
        return;
    }
    PVC_UNROLL
    for (int32_t i = 0; i < pixels; i++, picture += 3) {
        picture[0] = first[picture[0]];
        picture[1] = second[picture[1]];
        picture[2] = third[picture[2]];
    }
}

void pvc_quantize(const pvc_preprocessing *spec, uint8_t *picture) {
    quantize(spec, picture, spec->width * spec->height);
}

void pvc_preprocess_rows(const pvc_preprocessing *spec, const pvc_frame *frame, int32_t first,
                         int32_t count, uint8_t *rows) {
    pvc_box part;
    pvc_filled_part(spec, frame, &part);
    const int32_t top = first > part.y ? first : part.y, bottom = part.y + part.height;
    const int32_t end = first + count < bottom ? first + count : bottom;
    const pvc_box window = {0, top - part.y, part.width, end - top};
    part.y = end > top ? top - first : 0, part.height = end > top ? end - top : 0;
    if (part.height)
        pvc_resize(spec, frame, resized_channels(spec, frame), &window,
                   rows + part.y * spec->width * spec->channels);
    complete(spec, frame, &part, count, rows);
    quantize(spec, rows, spec->width * count);
}

void pvc_preprocess(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *input,
                    pvc_view *view) {
    pvc_picture(spec, frame, input, view);
    pvc_quantize(spec, input);
}
