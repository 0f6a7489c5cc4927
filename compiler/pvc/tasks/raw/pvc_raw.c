#include "pvc_raw.h"

enum { PAST_SIX_DIGITS = 1000000 };

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    const pvc_raw_decoding *spec = app->decoding;
    pvc_raw_answer *answer = step->answer;
    answer->outputs = outputs ? spec->outputs : 0;
    for (int32_t n = 0; n < answer->outputs; n++)
        for (int32_t i = 0; i < spec->values[n]; i++) answer->bytes[n][i] = ((const uint8_t *)outputs[n])[i];
}

static void write_rounded(pvc_json *json, int32_t digits, int32_t places) {
    int32_t divisor = 1, size = digits < 0 ? -digits : digits;
    for (; size / divisor >= PAST_SIX_DIGITS; places--) divisor *= 10;
    for (size = (size + divisor / 2) / divisor; places > 0 && size % 10 == 0; places--) size /= 10;
    pvc_json_number(json, 0, digits < 0 ? -size : size, places);
}

/* Programs read the outputs themselves, so only the serial line lists them. */
static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_raw_decoding *spec = app->decoding;
    const pvc_raw_answer *answer = step->answer;
    if (!json->brief) return;
    pvc_json_open(json, "outputs", '[');
    for (int32_t n = 0; n < answer->outputs; n++) {
        pvc_json_open(json, 0, '[');
        for (int32_t i = 0; i < spec->values[n]; i++) {
            const int32_t steps = (answer->bytes[n][i] ^ spec->sign[n]) - spec->zero[n];
            write_rounded(json, steps * spec->digits[n], spec->places[n]);
        }
        pvc_json_close(json, ']');
    }
    pvc_json_close(json, ']');
}

void pvc_raw_task(pvc_task *task) {
    task->decode = decode;
    task->write = write_members;
}
