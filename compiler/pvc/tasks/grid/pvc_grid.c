#include "pvc_grid.h"

enum { BRIEF_POINTS = 8 };

/* Word by word, because assigning a struct may call memcpy. */
static void copy_point(pvc_point *to, const pvc_point *from) {
    for (uint32_t i = 0; i < sizeof *to / sizeof(int32_t); i++)
        ((volatile int32_t *)to)[i] = ((const int32_t *)from)[i];
}

static int touch(const pvc_box *a, const pvc_box *b) {
    return a->x <= b->x + b->width && b->x <= a->x + a->width && a->y <= b->y + b->height &&
           b->y <= a->y + a->height;
}

static void widen(int32_t *start, int32_t *length, int32_t other_start, int32_t other_length) {
    int32_t end = *start + *length, other_end = other_start + other_length;
    if (other_start < *start) *start = other_start;
    *length = (end > other_end ? end : other_end) - *start;
}

/* Take out of the list every point that `blob` touches, as it grows by them. */
static int32_t absorb(pvc_point *blob, pvc_point *points, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const pvc_point *other = &points[i];
        if (other->label != blob->label || !touch(&other->box, &blob->box)) continue;
        widen(&blob->box.x, &blob->box.width, other->box.x, other->box.width);
        widen(&blob->box.y, &blob->box.height, other->box.y, other->box.height);
        if (other->confidence > blob->confidence) blob->confidence = other->confidence;
        for (count--; i < count; i++) copy_point(&points[i], &points[i + 1]);
        i = -1;
    }
    return count;
}

static int32_t insert(const pvc_point *blob, pvc_point *points, int32_t count, int32_t capacity) {
    int32_t place = count;
    for (; place > 0 && points[place - 1].confidence < blob->confidence; place--)
        if (place < capacity) copy_point(&points[place], &points[place - 1]);
    if (place < capacity) copy_point(&points[place], blob);
    return count < capacity ? count + 1 : count;
}

static void cells_to_pixels(int32_t *start, int32_t *length, int32_t cells, int32_t pixels) {
    int32_t end = (*start + *length) * pixels / cells;
    *start = *start * pixels / cells;
    *length = end - *start;
}

int32_t pvc_find_points(const pvc_decoding *spec, const void *output, pvc_point *points,
                        int32_t capacity) {
    const uint8_t *cell = (const uint8_t *)output;
    int32_t count = 0;
    for (int32_t row = 0; row < spec->rows; row++)
        for (int32_t column = 0; column < spec->columns; column++) {
            pvc_class found;
            pvc_classify(spec, cell, &found);
            cell += spec->kind == PVC_WORDS ? 4 * spec->classes : spec->classes;
            if (found.vote <= 0) continue;
            pvc_point blob = {found.label, found.confidence, 0, 0, {column, row, 1, 1}};
            count = insert(&blob, points, absorb(&blob, points, count), capacity);
        }
    for (pvc_point *point = points; point < points + count; point++) {
        cells_to_pixels(&point->box.x, &point->box.width, spec->columns, spec->input_width);
        cells_to_pixels(&point->box.y, &point->box.height, spec->rows, spec->input_height);
        point->x = point->box.x + point->box.width / 2;
        point->y = point->box.y + point->box.height / 2;
    }
    return count;
}

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    pvc_grid_answer *answer = step->answer;
    answer->count = outputs ? pvc_find_points(app->decoding, outputs[0], answer->points, PVC_MOST_POINTS) : 0;
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_grid_answer *answer = step->answer;
    if (json->brief) pvc_json_number(json, "count", answer->count, 0);
    pvc_json_open(json, "points", '[');
    for (int32_t i = 0; i < answer->count && !(json->brief && i == BRIEF_POINTS); i++) {
        const pvc_point *point = &answer->points[i];
        pvc_box place;
        pvc_json_place(json, &point->box, &place);
        pvc_json_open(json, 0, '{');
        pvc_json_text(json, "label", pvc_label_text(app, point->label));
        pvc_json_number(json, "confidence", point->confidence, PVC_CERTAIN_PLACES);
        pvc_json_number(json, "x", place.x + place.width / 2, 0);
        pvc_json_number(json, "y", place.y + place.height / 2, 0);
        if (!json->brief) pvc_json_box(json, "box", &point->box);
        pvc_json_close(json, '}');
    }
    pvc_json_close(json, ']');
}

static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_grid_answer *answer = step->answer;
    for (const pvc_point *point = answer->points; point < answer->points + answer->count; point++) {
        const pvc_mark mark = {PVC_MARK_OBJECT, pvc_label_text(app, point->label), &point->box, 0,
                               "%", point->confidence / (PVC_CERTAIN / 100), 0};
        pvc_json_mark(json, &mark);
    }
}

void pvc_grid_task(pvc_task *task) {
    task->decode = decode;
    task->write = write_members;
    task->draw = draw;
}
