/* Separate a painted line from its floor, whatever the light.
 *
 * The floor is estimated on a coarse grid, by a morphological closing (for a dark line) or opening
 * (for a light one): that paints out anything narrow, and follows gradients, glare and shadows'
 * edges. A pixel belongs to the line if its contrast with that floor is at least half the line's.
 */
#include "pvc_image.h"

enum {
    GRID = 16,
    CELLS = GRID * GRID,
    REACH = 3,           /* in cells: a line may be up to twice this wide. `spread` relies on it */
    LEAST_CONTRAST = 64, /* in 256ths of the brighter of line and floor */
    NOISE_LEVEL = 12,    /* added to that brightness, so that noise in the dark is no contrast */
    PEAK_SHIFT = 8,      /* the line's contrast is that of the strongest 1 pixel in 256 */
    EDGE_SHIFT = 8,      /* and as many pixels must lie on its edge */
    LEVEL_SHIFT = 2,
    LEVELS = 256 >> LEVEL_SHIFT
};

static int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

/* A cell has at least one row and one column, however small the picture. */
static int32_t cell_end(int32_t cell, int32_t size) {
    return larger((cell + 1) * size / GRID, cell * size / GRID + 1);
}

static __attribute__((noinline)) void cell_means(const uint8_t *grey, int32_t width, int32_t height,
                                                 uint8_t *cells) {
    for (int32_t column = 0; column < GRID; column++) {
        const int32_t left = column * width / GRID, across = cell_end(column, width) - left;
        for (int32_t row = 0; row < GRID; row++) {
            const int32_t top = row * height / GRID, down = cell_end(row, height) - top;
            const uint8_t *start = grey + top * width + left;
            uint32_t sum = 0;
            for (int32_t y = 0; y < down; y++) {
                const uint8_t *at = start + y * width;
                PVC_REPEAT(across, 4, sum += at[i], PVC_MOVE(at, n))
            }
            cells[row * GRID + column] = (uint8_t)(sum / (uint32_t)(across * down));
        }
    }
}

static int32_t median(const uint8_t *cells) {
    int32_t level = 0;
    for (int32_t bit = 128; bit; bit >>= 1) {
        int32_t below = 0;
        PVC_UNROLL
        for (int32_t cell = 0; cell < CELLS; cell++) below += cells[cell] < level + bit;
        if (below <= CELLS / 2) level += bit;
    }
    return level;
}

/* Give each cell the largest value within REACH along its row; with `invert` 255, the smallest.
 * The result is transposed, so the next call does the columns. */
static void spread(const uint8_t *restrict cells, uint8_t *restrict result, int32_t invert) {
    for (int32_t lane = 0; lane < GRID; lane++, cells += GRID, result++) {
        int32_t one = 0, two[2] = {0, 0}, four[3] = {0, 0, 0}; /* of the last so many cells */
#pragma GCC unroll 19
        for (int32_t i = 0; i < GRID + REACH; i++) {
            const int32_t value = i < GRID ? cells[i] ^ invert : 0, pair = larger(value, one);
            const int32_t quad = larger(pair, two[1]);
            if (i >= REACH) result[(i - REACH) * GRID] = (uint8_t)(larger(quad, four[2]) ^ invert);
            one = value;
            two[1] = two[0], two[0] = pair;
            four[2] = four[1], four[1] = four[0], four[0] = quad;
        }
    }
}

/* `light` is 255 for a light line and 0 for a dark one, here and below. */
static void estimate_floor(const uint8_t *cells, int32_t light, uint8_t *ground) {
    uint8_t turned[CELLS];
    spread(cells, turned, light);
    spread(turned, ground, light);
    spread(ground, turned, light ^ 255);
    spread(turned, ground, light ^ 255);
}

static int32_t contrast(int32_t value, int32_t ground, int32_t light) {
    int32_t bright = light ? value : ground, dark = light ? ground : value;
    return bright > dark ? (bright - dark) * 256 / (bright + NOISE_LEVEL) : 0;
}

/* How much of the frame is narrow and also unlike most of the floor. Near rows count most. */
static int32_t evidence(const uint8_t *cells, const uint8_t *ground, int32_t usual, int32_t light) {
    int32_t sum = 0;
    for (int32_t cell = 0; cell < CELLS; cell++) {
        int32_t narrow = contrast(cells[cell], ground[cell], light);
        if (!narrow) continue;
        int32_t both = clamp(contrast(cells[cell], usual, light), 0, narrow);
        sum += both * both * (cell / GRID);
    }
    return sum;
}

/* The floor runs straight from one cell's centre to the next, and is flat outside them all. */
static inline __attribute__((always_inline)) void
measure_span(uint8_t *restrict grey, int32_t width, const uint8_t *restrict above, int32_t fraction,
             uint32_t *restrict counts, int32_t light) {
    const int32_t step = (GRID << 16) / width;
    int32_t at = step / 2 + 32768, end = at + width * step; /* in 65,536ths, from the last centre */
    int32_t after = above[0] * 256 + (above[GRID] - above[0]) * fraction;
    for (const uint8_t *last = above + GRID; at < end; at -= 65536, end -= 65536) {
        const int32_t before = after, stop = end < 65536 ? end : 65536;
        if (above != last) after = above[0] * 256 + (above[GRID] - above[0]) * fraction, above++;
        int32_t base = before * 256, slope = after - before;
        PVC_SETTLE(base, slope)
        PVC_SHORT_LOOP
        while (at < stop) {
            const int32_t level = (base + slope * (at >> 8)) >> 16;
            const int32_t found = contrast(*grey, level, light);
            *grey = (uint8_t)found;
            if (found >= LEAST_CONTRAST) counts[found >> LEVEL_SHIFT]++;
            PVC_MOVE(at, step) PVC_MOVE(grey, 1)
        }
    }
}

static __attribute__((noinline)) void measure_row(uint8_t *grey, int32_t width,
                                                  const uint8_t *above, int32_t fraction,
                                                  uint32_t *counts, int32_t light) {
    if (light)
        measure_span(grey, width, above, fraction, counts, 255);
    else
        measure_span(grey, width, above, fraction, counts, 0);
}

/* Replace each pixel by its contrast with the floor, and give the line's own, or 0 without one. */
static int32_t measure_contrast(uint8_t *grey, int32_t width, int32_t height, const uint8_t *ground,
                                int32_t light) {
    uint32_t counts[LEVELS];
    for (int32_t y = 0; y < height; y++, grey += width) {
        if (y == 0 || y == height / 4) /* the top of a frame may hold walls and lamps */
            for (int32_t level = 0; level < LEVELS; level++) counts[level] = 0;
        int32_t v = clamp((2 * y + 1) * GRID * 128 / height - 128, 0, (GRID - 1) * 256 - 1);
        measure_row(grey, width, ground + (v >> 8) * GRID, v & 255, counts, light);
    }
    int32_t level = LEVELS - 1, wanted = (width * height >> PEAK_SHIFT) + 1;
    while (level > 0 && (wanted -= (int32_t)counts[level]) > 0) level--;
    return level << LEVEL_SHIFT;
}

/* A line has an edge. Light that fades towards the frame's border is as narrow, but has none. */
static int has_edge(const uint8_t *grey, int32_t width, int32_t height, int32_t step) {
    /* At least 2, since an edge that cuts a pixel is two half steps. */
    const int32_t across = larger(width / GRID, 2), down = larger(height / GRID, 2);
    int32_t wanted = (width * height >> EDGE_SHIFT) + 1;
    for (int32_t y = height - 1; y >= down; y--)
        for (const uint8_t *at = grey + y * width + across, *end = grey + (y + 1) * width; at < end;
             at++) {
            const int32_t sideways = *at - at[-across], upwards = *at - at[-down * width];
            const int32_t most = larger(larger(sideways, -sideways), larger(upwards, -upwards));
            if (most >= step && --wanted == 0) return 1;
        }
    return 0;
}

/* 255 for each of four values that reaches its byte of `least`, which is at most 128. */
static uint32_t reaching(uint32_t four, uint32_t least) {
    return ((((four | 128 * PVC_EACH_BYTE) - least) | four) >> 7 & PVC_EACH_BYTE) * 255;
}

/* Whether some words have a pixel that is set in both rows. */
static __attribute__((noinline)) uint32_t any_joined(const void *row, const void *above,
                                                     int32_t words) {
    const pvc_word *a = row, *b = above;
    uint32_t joined = 0;
    PVC_REPEAT(words, 4, joined |= a[i] & b[i], PVC_MOVE(a, n) PVC_MOVE(b, n))
    return joined;
}

static __attribute__((noinline)) void apply_threshold(uint8_t *grey, int32_t count,
                                                      int32_t threshold) {
    const int32_t words = PVC_IS_ALIGNED(grey) && threshold <= 128 ? count / 4 : 0;
    const uint32_t least = (uint32_t)threshold * PVC_EACH_BYTE;
    pvc_word *four = words ? (void *)grey : 0;
    uint8_t *rest = grey + 4 * words;
    PVC_REPEAT(words, 8, four[i] = reaching(four[i], least), PVC_MOVE(four, n))
    PVC_REPEAT(count - 4 * words, 8, rest[i] = (uint8_t)((uint32_t)(threshold - 1 - rest[i]) >> 24),
               PVC_MOVE(rest, n))
}

/* The box holds the pixels with a neighbour in the row above: not specks. */
static void cut(uint8_t *grey, int32_t width, int32_t height, int32_t threshold, pvc_box *track) {
    const int32_t words = width % 4 == 0 && PVC_IS_ALIGNED(grey) ? width / 4 : 0;
    int32_t left = width, right = -1, top = height, bottom = -1;
    apply_threshold(grey, width * height, threshold);
    for (int32_t y = 1; y < height && threshold < 256; y++) {
        const uint8_t *row = grey + y * width, *above = row - width;
        /* Most rows leave the box as it is, but for the word that each of its sides is in. */
        const int32_t low = left / 4, high = (right + 4) / 4;
        const int32_t from = words && !any_joined(row, above, low) ? 4 * low : 0;
        const int32_t to =
            words && !any_joined(row + 4 * high, above + 4 * high, words - high) ? 4 * high : width;
        int32_t first = from, last = to - 1;
        while (first < to && !(row[first] & above[first])) first++;
        if (first >= to) continue;
        while (last > right && !(row[last] & above[last])) last--;
        if (bottom < 0) top = y - 1;
        bottom = y, right = larger(right, last), left = first < left ? first : left;
    }
    int found = right >= 0;
    track->x = found ? left : 0;
    track->y = found ? top : 0;
    track->width = found ? right + 1 - left : 0;
    track->height = found ? bottom + 1 - top : 0;
}

void pvc_binarize(uint8_t *grey, int32_t width, int32_t height, int32_t mode, pvc_box *track) {
    uint8_t cells[CELLS], for_dark[CELLS], for_light[CELLS];
    int32_t light = mode == PVC_BINARIZE_LIGHT ? 255 : 0;
    cell_means(grey, width, height, cells);
    if (mode != PVC_BINARIZE_LIGHT) estimate_floor(cells, 0, for_dark);
    if (mode != PVC_BINARIZE_DARK) estimate_floor(cells, 255, for_light);
    if (mode == PVC_BINARIZE_AUTO) {
        int32_t usual = median(cells);
        if (evidence(cells, for_light, usual, 255) > evidence(cells, for_dark, usual, 0))
            light = 255;
    }
    int32_t peak = measure_contrast(grey, width, height, light ? for_light : for_dark, light);
    int found = peak >= LEAST_CONTRAST && has_edge(grey, width, height, peak * 5 / 8);
    cut(grey, width, height, found ? peak / 2 : 256, track);
}
