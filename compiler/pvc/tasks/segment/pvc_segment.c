#include "pvc_segment.h"

enum { BRIEF_AREAS = 8, MOST_MARKS = 96, CAPTIONS = 4 };

static inline int32_t class_of(const pvc_mask *mask, const uint8_t *bytes) {
    if (mask->has_classes) return *bytes;
    const int32_t sign = mask->sign;
    int32_t label = 0, best = bytes[0] ^ sign;
    if (mask->channels == 1) return best >= mask->least;
    PVC_SHORT_LOOP
    for (int32_t i = 1; i < mask->channels; i++)
        if ((bytes[i] ^ sign) > best) best = bytes[i] ^ sign, label = i;
    return label;
}

int32_t pvc_class_at(const pvc_mask *mask, const void *output, int32_t column, int32_t row) {
    return class_of(mask, (const uint8_t *)output + (row * mask->columns + column) * mask->channels);
}

static void span_to_mask(int32_t *start, int32_t *length, int32_t pixels, int32_t cells) {
    const int32_t end = ((*start + *length) * cells + pixels / 2) / pixels;
    *start = (*start * cells + pixels / 2) / pixels;
    if (*start == cells) --*start;
    *length = end > *start ? end - *start : 1;
}

/* `whole` * `part` / `of`, for a part that is no larger than `of`. */
static int32_t share_of(int32_t whole, uint32_t part, uint32_t of) {
    while (of > UINT32_MAX / 2 / (uint32_t)whole) of >>= 1, part >>= 1;
    return (int32_t)(((uint32_t)whole * part + of / 2) / of);
}

/* From the sums of an area's columns and rows to its centre. */
static void place(const pvc_app *app, const pvc_frame *frame, pvc_area *area) {
    const pvc_mask *mask = app->decoding;
    const uint32_t pixels = (uint32_t)area->pixels, half = pixels / 2;
    pvc_box centre = {share_of(mask->input_width * PVC_FINE, (uint32_t)area->x + half, pixels * (uint32_t)mask->columns),
                      share_of(mask->input_height * PVC_FINE, (uint32_t)area->y + half, pixels * (uint32_t)mask->rows), 0, 0};
    if (app->preprocessing && frame->width) pvc_fine_box_to_frame(app->preprocessing, frame, &centre);
    else centre.x /= PVC_FINE, centre.y /= PVC_FINE;
    area->x = centre.x, area->y = centre.y;
}

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    const pvc_mask *mask = app->decoding;
    pvc_segment_answer *answer = step->answer;
    pvc_area *areas = pvc_areas(answer);
    pvc_box *part = &answer->part;
    for (volatile pvc_area *area = areas; area != areas + app->labels; area++)
        area->share = 0, area->pixels = 0, area->x = 0, area->y = 0;
    answer->is_decoded = outputs != 0;
    if (!outputs) return;
    part->x = part->y = 0, part->width = mask->input_width, part->height = mask->input_height;
    if (app->preprocessing && step->frame.width) pvc_filled_part(app->preprocessing, &step->frame, part);
    span_to_mask(&part->x, &part->width, mask->input_width, mask->columns);
    span_to_mask(&part->y, &part->height, mask->input_height, mask->rows);

    for (int32_t row = part->y; row < part->y + part->height; row++)
        for (int32_t column = part->x; column < part->x + part->width; column++) {
            pvc_area *area = &areas[pvc_class_at(mask, outputs[0], column, row)];
            area->pixels++;
            area->x = (int32_t)((uint32_t)area->x + (uint32_t)column);
            area->y = (int32_t)((uint32_t)area->y + (uint32_t)row);
        }
    for (pvc_area *area = areas; area != areas + app->labels; area++) {
        area->share = share_of(PVC_CERTAIN, (uint32_t)area->pixels, (uint32_t)(part->width * part->height));
        if (area->pixels) place(app, &step->frame, area);
    }
    for (int32_t y = 0; y < PVC_SKETCH_SIDE; y++)
        for (int32_t x = 0; x < PVC_SKETCH_SIDE; x++)
            answer->sketch[y][x] = (uint8_t)pvc_class_at(mask, outputs[0],
                                                         part->x + (2 * x + 1) * part->width / (2 * PVC_SKETCH_SIDE),
                                                         part->y + (2 * y + 1) * part->height / (2 * PVC_SKETCH_SIDE));
}

/* The label of the largest area after that of `last`, or of the very largest after -1. */
static int32_t next_largest(const pvc_app *app, const pvc_area *areas, int32_t last) {
    int32_t found = -1;
    for (int32_t i = 0; i < app->labels; i++) {
        const int32_t pixels = areas[i].pixels;
        const int is_after = last < 0 || pixels < areas[last].pixels || (pixels == areas[last].pixels && i > last);
        if (is_after && pixels > (found < 0 ? 0 : areas[found].pixels)) found = i;
    }
    return found;
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_area *areas = pvc_areas(step->answer);
    pvc_json_open(json, "areas", '[');
    for (int32_t count = 0, i = -1; !(json->brief && count == BRIEF_AREAS) && (i = next_largest(app, areas, i)) >= 0; count++) {
        pvc_json_open(json, 0, '{');
        pvc_json_text(json, "label", pvc_label_text(app, i));
        pvc_json_number(json, "share", areas[i].share, PVC_CERTAIN_PLACES);
        pvc_json_number(json, "x", areas[i].x, 0);
        pvc_json_number(json, "y", areas[i].y, 0);
        pvc_json_close(json, '}');
    }
    pvc_json_close(json, ']');
}

/* The input's pixel at which step `at` of the sketch starts. */
static int32_t sketch_edge(int32_t at, int32_t start, int32_t length, int32_t cells, int32_t pixels) {
    return share_of(pixels, (uint32_t)(start * PVC_SKETCH_SIDE + at * length), (uint32_t)(cells * PVC_SKETCH_SIDE));
}

/* Each run of one class in the sketch is an area. Class 0 is the background, and stays bare. */
static void draw_sketch(const pvc_mask *mask, const pvc_segment_answer *answer, pvc_json *json) {
    const pvc_box *part = &answer->part;
    for (int32_t y = 0; y < PVC_SKETCH_SIDE; y++) {
        const uint8_t *row = answer->sketch[y];
        const int32_t top = sketch_edge(y, part->y, part->height, mask->rows, mask->input_height);
        const int32_t bottom = sketch_edge(y + 1, part->y, part->height, mask->rows, mask->input_height);
        for (int32_t x = 0, end, room = MOST_MARKS / PVC_SKETCH_SIDE; x < PVC_SKETCH_SIDE && room; x = end) {
            for (end = x + 1; end < PVC_SKETCH_SIDE && row[end] == row[x];) end++;
            const int32_t left = sketch_edge(x, part->x, part->width, mask->columns, mask->input_width);
            const int32_t right = sketch_edge(end, part->x, part->width, mask->columns, mask->input_width);
            const pvc_box box = {left, top, right - left, bottom - top};
            const pvc_mark mark = {PVC_MARK_AREA, 0, &box, 0, 0, row[x], 0};
            if (row[x]) pvc_json_mark(json, &mark), room--;
        }
    }
}

static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_segment_answer *answer = step->answer;
    const pvc_area *areas = pvc_areas(answer);
    if (!answer->is_decoded) return;
    draw_sketch(app->decoding, answer, json);
    for (int32_t count = 0, i = -1; count < CAPTIONS && (i = next_largest(app, areas, i)) >= 0; count++) {
        const pvc_mark mark = {PVC_MARK_TOP, pvc_label_text(app, i), 0, 0, "%", (areas[i].share + 50) / 100, 0};
        pvc_json_mark(json, &mark);
    }
}

void pvc_segment_task(pvc_task *task) {
    task->decode = decode;
    task->write = write_members;
    task->draw = draw;
}
