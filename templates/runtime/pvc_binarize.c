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
    REACH = 3,           /* in cells: a line may be up to twice this wide */
    LEAST_CONTRAST = 64, /* in 256ths of the brighter of line and floor */
    NOISE_LEVEL = 12,    /* added to that brightness, so that noise in the dark is no contrast */
    PEAK_SHIFT = 8,      /* the line's contrast is that of the strongest 1 pixel in 256 */
    LEVEL_SHIFT = 2,
    LEVELS = 256 >> LEVEL_SHIFT
};

static int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static void cell_means(const uint8_t *grey, int32_t width, int32_t height, uint8_t *cells) {
    for (int32_t cell = 0; cell < CELLS; cell++) {
        int32_t left = cell % GRID * width / GRID, top = cell / GRID * height / GRID;
        int32_t right = clamp((cell % GRID + 1) * width / GRID, left + 1, width);
        int32_t bottom = clamp((cell / GRID + 1) * height / GRID, top + 1, height), sum = 0;
        for (int32_t y = top; y < bottom; y++)
            for (int32_t x = left; x < right; x++) sum += grey[y * width + x];
        cells[cell] = (uint8_t)(sum / ((right - left) * (bottom - top)));
    }
}

static int32_t median(const uint8_t *cells) {
    int32_t level = 0;
    for (int32_t bit = 128; bit; bit >>= 1) {
        int32_t below = 0;
        for (int32_t cell = 0; cell < CELLS; cell++) below += cells[cell] < level + bit;
        if (below <= CELLS / 2) level += bit;
    }
    return level;
}

/* Give each cell the largest value within REACH along one axis; with `invert` 255, the smallest. */
static void spread(uint8_t *cells, int32_t along, int32_t across, int32_t invert) {
    for (int32_t lane = 0; lane < GRID; lane++, cells += across) {
        uint8_t old[GRID];
        for (int32_t i = 0; i < GRID; i++) old[i] = (uint8_t)(cells[i * along] ^ invert);
        for (int32_t i = 0; i < GRID; i++) {
            int32_t most = 0, last = clamp(i + REACH, 0, GRID - 1);
            for (int32_t k = clamp(i - REACH, 0, GRID); k <= last; k++)
                if (old[k] > most) most = old[k];
            cells[i * along] = (uint8_t)(most ^ invert);
        }
    }
}

/* `light` is 255 for a light line and 0 for a dark one, here and below. */
static void estimate_floor(const uint8_t *cells, int32_t light, uint8_t *ground) {
    for (int32_t cell = 0; cell < CELLS; cell++) ground[cell] = cells[cell];
    spread(ground, 1, GRID, light);
    spread(ground, GRID, 1, light);
    spread(ground, 1, GRID, light ^ 255);
    spread(ground, GRID, 1, light ^ 255);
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
        int32_t both = clamp(contrast(cells[cell], usual, light), 0, narrow);
        sum += both * both * (cell / GRID);
    }
    return sum;
}

/* Replace each pixel by its contrast with the floor, and give the line's own. */
static int32_t measure_contrast(uint8_t *grey, int32_t width, int32_t height, const uint8_t *ground,
                                int32_t light) {
    int32_t counts[LEVELS], row[GRID + 1], step = (GRID << 16) / width;
    for (int32_t level = 0; level < LEVELS; level++) counts[level] = 0;
    for (int32_t y = 0; y < height; y++) {
        int32_t v = clamp((2 * y + 1) * GRID * 128 / height - 128, 0, (GRID - 1) * 256 - 1);
        const uint8_t *above = ground + (v >> 8) * GRID;
        for (int32_t i = 0; i < GRID; i++)
            row[i] = above[i] * 256 + (above[i + GRID] - above[i]) * (v & 255);
        row[GRID] = row[GRID - 1];
        int32_t near = y >= height / 4; /* the top of a frame may hold walls and lamps */
        for (int32_t x = 0, at = step / 2 - 32768; x < width; x++, at += step, grey++) {
            int32_t u = at < 0 ? 0 : at >> 8;
            int32_t level = row[u >> 8] * 256 + (row[(u >> 8) + 1] - row[u >> 8]) * (u & 255);
            *grey = (uint8_t)contrast(*grey, level >> 16, light);
            counts[*grey >> LEVEL_SHIFT] += near;
        }
    }
    int32_t level = LEVELS - 1, wanted = (width * height >> PEAK_SHIFT) + 1;
    while (level > 0 && (wanted -= counts[level]) > 0) level--;
    return level << LEVEL_SHIFT;
}

/* Apply the threshold. The box holds the pixels with a neighbour in the row above: not specks. */
static void cut(uint8_t *grey, int32_t width, int32_t height, int32_t threshold, pvc_box *track) {
    int32_t left = width, right = -1, top = height, bottom = -1;
    for (int32_t y = 0; y < height; y++)
        for (int32_t x = 0; x < width; x++, grey++) {
            *grey = *grey >= threshold ? 255 : 0;
            if (!*grey || y == 0 || !grey[-width]) continue;
            if (x < left) left = x;
            if (x > right) right = x;
            if (y <= top) top = y - 1;
            bottom = y;
        }
    int found = right >= 0;
    track->x = found ? left : 0;
    track->y = found ? top : 0;
    track->width = found ? right + 1 - left : 0;
    track->height = found ? bottom + 1 - top : 0;
}

void pvc_binarize(uint8_t *grey, int32_t width, int32_t height, int32_t mode, pvc_box *track) {
    uint8_t cells[CELLS], ground[CELLS];
    int32_t light = mode == PVC_BINARIZE_LIGHT ? 255 : 0;
    cell_means(grey, width, height, cells);
    estimate_floor(cells, light, ground);
    if (mode == PVC_BINARIZE_AUTO) {
        int32_t usual = median(cells), for_dark = evidence(cells, ground, usual, 0);
        estimate_floor(cells, 255, ground);
        if (evidence(cells, ground, usual, 255) > for_dark)
            light = 255;
        else
            estimate_floor(cells, 0, ground);
    }
    int32_t peak = measure_contrast(grey, width, height, ground, light);
    cut(grey, width, height, peak < LEAST_CONTRAST ? 256 : peak / 2, track);
}
