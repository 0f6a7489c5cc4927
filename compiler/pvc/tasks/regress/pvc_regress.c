#include "pvc_regress.h"

enum { BRIEF_VALUES = 16, DRAWN_VALUES = 6, FORWARD = 'F' };

/* The words of NAME_decoding: this, and then a `source` for each label. */
typedef struct {
    int32_t label;       /* of the value that steers, or -1 */
    int32_t left, right; /* its digits at full lock */
} steering_spec;

/* A value's digits are `(byte ^ sign) * step / 256 + offset`. Floats come as digits. */
typedef struct {
    int32_t output, index;
    int32_t sign; /* 128 for int8, 0 for uint8 and -1 for a float */
    int32_t step, offset, places;
} source;

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    const source *from = (const source *)((const steering_spec *)app->decoding + 1);
    pvc_regress_answer *value = step->answer;
    for (int32_t i = 0; i < app->labels; i++, from++, value++) {
        value->own = value->smoothed = PVC_NO_VALUE;
        value->places = from->places;
        if (!outputs) continue;
        const void *output = outputs[from->output];
        if (from->sign < 0) value->own = ((const int32_t *)output)[from->index];
        else value->own = (((((const uint8_t *)output)[from->index] ^ from->sign) * from->step + 128) >> 8) + from->offset;
    }
}

/* The history is the place of the next frame, then each label's window, with two words a value. */
static int32_t recall(const uint16_t *window, int32_t at) {
    return (int32_t)((uint32_t)window[2 * at] << 16 | window[2 * at + 1]);
}

static void remember(uint16_t *window, int32_t at, int32_t value) {
    window[2 * at] = (uint16_t)((uint32_t)value >> 16), window[2 * at + 1] = (uint16_t)value;
}

static void forget(const pvc_app *app, uint16_t *history) {
    history[0] = 0;
    for (int32_t at = 0; at < app->labels * app->window; at++) remember(history + 1, at, PVC_NO_VALUE);
}

/* Of the frames that had a value, and of an even number, the mean of the middle two. */
static int32_t median(const uint16_t *window, int32_t length) {
    int32_t missing = 0, low = 0, high = 0;
    for (int32_t i = 0; i < length; i++) missing += recall(window, i) == PVC_NO_VALUE;
    if (missing == length) return PVC_NO_VALUE;
    for (int32_t i = 0; i < length; i++) {
        const int32_t value = recall(window, i);
        int32_t rank = -missing;
        for (int32_t j = 0; j < length; j++) rank += recall(window, j) < value || (recall(window, j) == value && j < i);
        if (rank == (length - missing - 1) / 2) low = value;
        if (rank == (length - missing) / 2) high = value;
    }
    return low + (high - low) / 2;
}

static void smooth(const pvc_app *app, uint16_t *history, void *stored) {
    pvc_regress_answer *values = stored;
    for (int32_t i = 0; i < app->labels; i++) {
        uint16_t *window = history + 1 + 2 * i * app->window;
        remember(window, history[0], values[i].own);
        values[i].smoothed = median(window, app->window);
    }
    history[0] = (uint16_t)((history[0] + 1) % app->window);
}

static void steer(const pvc_app *app, const void *stored, pvc_steering *steering) {
    const steering_spec *spec = app->decoding;
    if (spec->label < 0) return;
    const int32_t value = ((const pvc_regress_answer *)stored)[spec->label].smoothed;
    if (value == PVC_NO_VALUE) return;
    int32_t span = spec->right - spec->left, turned = value - spec->left;
    if (span < 0) span = -span, turned = -turned;
    turned = turned < 0 ? 0 : turned > span ? span : turned;
    while (span > INT32_MAX / 256) span >>= 1, turned >>= 1;
    steering->command = FORWARD;
    steering->confidence = 100;
    steering->offset = span ? (turned * 200 + span / 2) / span - 100 : 0;
}

static void write_values(const pvc_app *app, const pvc_step *step, pvc_json *json, int smoothed) {
    const pvc_regress_answer *values = step->answer;
    pvc_json_open(json, smoothed ? "smoothed_values" : "values", '{');
    for (int32_t i = 0; i < app->labels && !(json->brief && i == BRIEF_VALUES); i++) {
        const int32_t digits = smoothed ? values[i].smoothed : values[i].own;
        if (digits != PVC_NO_VALUE) pvc_json_number(json, pvc_label_text(app, i), digits, values[i].places);
    }
    pvc_json_close(json, '}');
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    write_values(app, step, json, 0);
    if (step->is_smoothed) write_values(app, step, json, 1);
}

static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_regress_answer *values = step->answer;
    for (int32_t i = 0; i < app->labels && i < DRAWN_VALUES; i++) {
        const int32_t digits = step->is_smoothed ? values[i].smoothed : values[i].own;
        const pvc_mark mark = {PVC_MARK_TOP, pvc_label_text(app, i), 0, 0, "", digits / 100, values[i].places - 2};
        if (digits != PVC_NO_VALUE) pvc_json_mark(json, &mark);
    }
}

void pvc_regress_task(pvc_task *task) {
    task->decode = decode;
    task->forget = forget;
    task->smooth = smooth;
    task->steer = steer;
    task->write = write_members;
    task->draw = draw;
    task->decodes_any_frame = 1;
}
