/* The order of the steps, the check for unusable frames, bars, YUV and quantisation. */
#include "pvc_image.h"

enum {
    DARK_LEVEL = 24,
    BRIGHT_LEVEL = 248,
    FEW_SHIFT = 6, /* a frame is dark or bright unless 1 value in 64 is not */
    BLANK_SPREAD = 2
};

/* These searches stop at the first proof, which a usable frame gives within a few rows. */
static int enough_between(const uint8_t *values, int32_t count, int32_t low, int32_t high) {
    int32_t wanted = (count >> FEW_SHIFT) + 1;
    while (count--)
        if (values[count] >= low && values[count] <= high && --wanted == 0) return 1;
    return 0;
}

static int varies(const uint8_t *values, int32_t count, int32_t channels) {
    for (int32_t at = channels; at < count; at += channels)
        for (int32_t channel = 0; channel < channels; channel++) {
            int32_t difference = values[at + channel] - values[channel];
            if (difference > BLANK_SPREAD || difference < -BLANK_SPREAD) return 1;
        }
    return 0;
}

static int32_t exposure(const uint8_t *values, int32_t count) {
    if (!enough_between(values, count, DARK_LEVEL, 255)) return PVC_FRAME_DARK;
    return enough_between(values, count, 0, BRIGHT_LEVEL) ? PVC_FRAME_USABLE : PVC_FRAME_BRIGHT;
}

/* The filled part alone, with no gaps between its rows. Bars would pass for a usable frame. */
static void fill(const pvc_preprocessing *spec, const pvc_frame *frame, const pvc_box *part,
                 uint8_t *picture, pvc_view *view) {
    int32_t pixels = part->width * part->height;
    int32_t channels = spec->binarize || frame->format == PVC_GREY ? 1 : spec->channels;
    pvc_resize(spec, frame, channels, picture);
    view->quality = exposure(picture, pixels * channels);
    view->track.x = view->track.y = view->track.width = view->track.height = 0;
    if (spec->binarize) {
        pvc_binarize(picture, part->width, part->height, spec->binarize, &view->track);
        if (view->track.width) view->track.x += part->x, view->track.y += part->y;
        /* A thin line on a black or a white floor is all that a line follower needs. */
        if (view->track.width) view->quality = PVC_FRAME_USABLE;
    } else if (view->quality == PVC_FRAME_USABLE && !varies(picture, pixels * channels, channels)) {
        view->quality = PVC_FRAME_BLANK;
    }
    if (channels == spec->channels) return;
    PVC_UNROLL
    for (int32_t i = pixels - 1; i >= 0; i--)
        picture[3 * i] = picture[3 * i + 1] = picture[3 * i + 2] = picture[i];
}

static void paint(uint8_t *from, const uint8_t *to, uint8_t level) {
    PVC_UNROLL
    while (from != to) *from++ = level;
}

/* Move the rows of the filled part to their places, the last one first, and paint the rest. */
static void add_bars(const pvc_preprocessing *spec, const pvc_box *part, uint8_t *picture) {
    const int32_t whole = spec->width * spec->channels, filled = part->width * spec->channels;
    const uint8_t level = spec->binarize ? 0 : (uint8_t)spec->padding;
    uint8_t *const top = picture + part->y * whole, *painted = picture + spec->height * whole;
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

void pvc_picture(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *picture,
                 pvc_view *view) {
    pvc_box part;
    pvc_filled_part(spec, frame, &part);
    fill(spec, frame, &part, picture + part.y * spec->width * spec->channels, view);
    if (spec->letterbox) add_bars(spec, &part, picture);
    if (spec->yuv && spec->channels == 3) to_yuv(picture, spec->width * spec->height);
}

void pvc_quantize(const pvc_preprocessing *spec, uint8_t *picture) {
    const int32_t pixels = spec->width * spec->height;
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

void pvc_preprocess(const pvc_preprocessing *spec, const pvc_frame *frame, uint8_t *input,
                    pvc_view *view) {
    pvc_picture(spec, frame, input, view);
    pvc_quantize(spec, input);
}
