/* From a head's stored values to its boxes.
 *
 * Scores are held to the threshold as they are stored. The best candidates wait in a heap, and
 * only those are decoded and suppressed. If they run out, the next best are fetched, a few times at
 * most. So no frame takes more than PASSES scans, whatever it shows.
 */
#include "pvc_detect.h"

enum { ONE = 1 << 16, PASSES = 4, CANDIDATES_PER_BOX = 8, FARTHEST = 1 << 18, LEVEL_SHIFT = 27 };

static int32_t clamp(int64_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : (int32_t)value;
}

/* 2^x, from a cubic that is right to 1 part in 5,000. It saturates at 2^14. */
static int32_t power_of_two(int32_t x) {
    if (x <= -16 * ONE) return 0;
    if (x >= 14 * ONE) return ONE << 14;
    const uint32_t part = (uint32_t)x & (ONE - 1);
    const uint32_t cubic = ONE + (part * (45584 + (part * (14823 + (part * 5122 >> 16)) >> 16)) >> 16);
    return (int32_t)(x >= 0 ? cubic << (x >> 16) : cubic >> -(x >> 16));
}

static int32_t exponential(int32_t x) {
    return power_of_two((clamp(x, -12 * ONE, 12 * ONE) >> 4) * 1477 >> 6); /* log2(e) * 1,024 */
}

/* log2(x), for x up to 1. Each squaring gives one more bit. */
static int32_t logarithm(int32_t x) {
    uint32_t rest = (uint32_t)clamp(x, 1, ONE - 1);
    int32_t result = -ONE;
    for (; rest < ONE / 2; rest <<= 1) result -= ONE;
    for (int32_t bit = ONE / 2; bit >= 16; bit >>= 1) {
        rest = rest * rest >> 15;
        if (rest >= ONE) rest >>= 1, result += bit;
    }
    return result;
}

static int32_t sigmoid(int32_t x) {
    const int32_t upper = (int32_t)(0x80000000u / (uint32_t)(ONE + exponential(x < 0 ? x : -x)) * 2);
    return x < 0 ? ONE - upper : upper;
}

static inline int32_t stored(const pvc_field *field, const void *values, int32_t at) {
    return field->sign < 0 ? ((const int32_t *)values)[at] : ((const uint8_t *)values)[at] ^ field->sign;
}

static int32_t real(const pvc_field *field, int32_t value) {
    if (field->sign >= 0) value = (value - field->zero) * ONE;
    return clamp(((int64_t)value * field->slope >> 20) + field->shift, -(1 << 30) + 1, (1 << 30) - 1);
}

/* The largest of the field's values, from number `from` on. */
static inline int32_t largest(const pvc_field *field, const void *values, int32_t at, int32_t from) {
    if (field->sign >= 0 && field->step == 1) { /* in a form that compilers vectorise */
        const uint8_t *bytes = (const uint8_t *)values + at, sign = (uint8_t)field->sign;
        uint8_t best = 0;
        for (int32_t i = from, count = field->count; i < count; i++)
            if ((uint8_t)(bytes[i] ^ sign) > best) best = bytes[i] ^ sign;
        return best;
    }
    int32_t best = INT32_MIN;
    for (int32_t i = from; i < field->count; i++) {
        const int32_t value = stored(field, values, at + i * field->step);
        if (value > best) best = value;
    }
    return best;
}

/* The softmax's share for `value`; or, for an expectation, its mean bin. */
static int32_t over_softmax(const pvc_field *field, const void *values, int32_t at, int32_t value) {
    const int32_t top = real(field, largest(field, values, at, 0));
    uint32_t sum = 0, moment = 0;
    for (int32_t i = 0; i < field->count; i++) {
        const int32_t own = real(field, stored(field, values, at + i * field->step));
        const uint32_t weight = (uint32_t)exponential(own - top) >> 4;
        sum += weight, moment += weight * (uint32_t)i;
    }
    if (field->curve == PVC_EXPECTATION) return (int32_t)((moment << 8) / sum << 8);
    return (int32_t)((uint32_t)exponential(real(field, value) - top) * (ONE >> 4) / sum);
}

static int32_t curve(const pvc_field *field, const void *values, int32_t at, int32_t value) {
    if (field->curve >= PVC_SOFTMAX) return over_softmax(field, values, at, value);
    const int32_t x = real(field, value);
    if (field->curve == PVC_LINEAR) return x;
    if (field->curve == PVC_EXP) return exponential(x);
    const int32_t share = sigmoid(x);
    return field->curve == PVC_SIGMOID ? share : (share >> 1) * (share >> 1) >> 14;
}

static inline int32_t place_of(const pvc_field *field, int32_t cell, int32_t anchor) {
    return field->first + cell * field->cell_step + anchor * field->anchor_step;
}

static int32_t value_of(const pvc_field *field, const void *const outputs[], int32_t cell, int32_t anchor) {
    const int32_t at = place_of(field, cell, anchor);
    return curve(field, outputs[field->output], at, stored(field, outputs[field->output], at));
}

typedef struct {
    int32_t confidence;
    int32_t place; /* its level, and its number there */
} candidate;

static inline int is_weaker(const candidate *a, const candidate *b) {
    return a->confidence != b->confidence ? a->confidence < b->confidence : a->place > b->place;
}

/* The heap has its weakest candidate first. */
static void sink(candidate *heap, int32_t count, int32_t at, int32_t confidence, int32_t place) {
    const candidate own = {confidence, place};
    for (int32_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && is_weaker(&heap[child + 1], &heap[child])) child++;
        if (!is_weaker(&heap[child], &own)) break;
        heap[at].confidence = heap[child].confidence, heap[at].place = heap[child].place;
    }
    heap[at].confidence = confidence, heap[at].place = place;
}

static void make_heap(candidate *heap, int32_t count) {
    for (int32_t at = count / 2 - 1; at >= 0; at--) sink(heap, count, at, heap[at].confidence, heap[at].place);
}

typedef struct {
    const pvc_head *head;
    const void *const *outputs;
    candidate *heap;
    int32_t count, room;
    int32_t left_out; /* the heap was too small for all */
    candidate last;   /* of the earlier passes */
} search;

static void offer(search *s, const candidate *found) {
    if (found->confidence < s->head->threshold || !is_weaker(found, &s->last)) return;
    if (s->count < s->room) {
        s->heap[s->count].confidence = found->confidence, s->heap[s->count].place = found->place;
        if (++s->count == s->room) make_heap(s->heap, s->count);
        return;
    }
    s->left_out = 1;
    if (is_weaker(s->heap, found)) sink(s->heap, s->count, 0, found->confidence, found->place);
}

static int32_t confidence_of(const search *s, const pvc_level *level, int32_t cell, int32_t anchor, int32_t best) {
    const pvc_field *scores = &level->scores;
    int32_t share = clamp(curve(scores, s->outputs[scores->output], place_of(scores, cell, anchor), best), 0, ONE);
    if (level->objectness.output >= 0) {
        const int32_t objectness = clamp(value_of(&level->objectness, s->outputs, cell, anchor), 0, ONE);
        share = s->head->geometric ? power_of_two((3 * logarithm(objectness) + 2 * logarithm(share)) / 5)
                                   : (objectness >> 1) * (share >> 1) >> 14;
    }
    return (share * PVC_CERTAIN + ONE / 2) >> 16;
}

static void scan(search *s, const pvc_level *level, int32_t number) {
    const pvc_field *scores = &level->scores, *objectness = &level->objectness;
    const int has_objectness = objectness->output >= 0;
    const void *values = s->outputs[scores->output];
    const void *gates = has_objectness ? s->outputs[objectness->output] : 0;
    const int32_t cells = level->rows * level->columns, background = s->head->background;
    /* In a softmax, a class must stand far enough above the background. */
    const int is_relative = background && scores->curve == PVC_SOFTMAX;
    for (int32_t anchor = 0; anchor < level->anchors; anchor++)
        for (int32_t cell = 0; cell < cells; cell++) {
            if (has_objectness && stored(objectness, gates, place_of(objectness, cell, anchor)) < objectness->least)
                continue;
            const int32_t at = place_of(scores, cell, anchor), best = largest(scores, values, at, background);
            if (best - (is_relative ? stored(scores, values, at) : 0) < scores->least) continue;
            const candidate found = {confidence_of(s, level, cell, anchor, best),
                                     number << LEVEL_SHIFT | (cell * level->anchors + anchor)};
            offer(s, &found);
        }
}

static void decode(const search *s, const candidate *chosen, pvc_detection *object) {
    const pvc_head *head = s->head;
    const pvc_level *levels = (const pvc_level *)(head + 1), *level = levels + (chosen->place >> LEVEL_SHIFT);
    const int32_t number = chosen->place & ((1 << LEVEL_SHIFT) - 1);
    const int32_t cell = number / level->anchors, anchor = number % level->anchors;
    const pvc_prior *prior = (const pvc_prior *)(levels + head->levels) + level->first_prior + number % level->prior_count;
    const int32_t moves[2] = {cell % level->columns * level->stride[0], cell / level->columns * level->stride[1]};
    int32_t n[4];
    for (int32_t i = 0; i < 4; i++) {
        const int64_t scaled = (int64_t)value_of(&level->box[i], s->outputs, cell, anchor) * prior->gain[i] >> 16;
        n[i] = clamp((scaled + prior->base[i] + (i < 2 || head->corners ? moves[i & 1] : 0) + 128) >> 8, -FARTHEST, FARTHEST);
    }
    object->box.x = head->corners ? n[0] : n[0] - n[2] / 2;
    object->box.y = head->corners ? n[1] : n[1] - n[3] / 2;
    object->box.width = head->corners ? n[2] - n[0] : n[2];
    object->box.height = head->corners ? n[3] - n[1] : n[3];
    object->confidence = chosen->confidence;

    const pvc_field *scores = &level->scores;
    const void *values = s->outputs[scores->output];
    const int32_t at = place_of(scores, cell, anchor), best = largest(scores, values, at, head->background);
    object->label = 0;
    while (stored(scores, values, at + (head->background + object->label) * scores->step) != best) object->label++;
}

static inline int32_t shared(int32_t a, int32_t a_length, int32_t b, int32_t b_length) {
    const int32_t a_end = a + a_length, b_end = b + b_length;
    return (a_end < b_end ? a_end : b_end) - (a > b ? a : b);
}

static int overlap_more(const pvc_box *a, const pvc_box *b, int32_t overlap) {
    const int32_t across = shared(a->x, a->width, b->x, b->width);
    if (across <= 0) return 0;
    const int32_t down = shared(a->y, a->height, b->y, b->height);
    if (down <= 0) return 0;
    const int64_t both = (int64_t)across * down;
    return both * PVC_CERTAIN > ((int64_t)a->width * a->height + (int64_t)b->width * b->height - both) * overlap;
}

/* A running mean. Until the search ends, a kept box's `id` holds the weight that it has gathered. */
static void blend(pvc_detection *kept, const pvc_detection *other) {
    kept->id += other->confidence;
    const int32_t share = other->confidence * 1024 / kept->id;
    kept->box.x += (other->box.x - kept->box.x) * share / 1024;
    kept->box.y += (other->box.y - kept->box.y) * share / 1024;
    kept->box.width += (other->box.width - kept->box.width) * share / 1024;
    kept->box.height += (other->box.height - kept->box.height) * share / 1024;
}

static int is_suppressed(const pvc_head *head, pvc_detection *kept, int32_t count, const pvc_detection *found) {
    for (const pvc_detection *end = kept + count; kept != end; kept++) {
        if (kept->label != found->label && !head->any_label) continue;
        if (!overlap_more(&kept->box, &found->box, head->overlap)) continue;
        if (head->blends) blend(kept, found);
        return 1;
    }
    return 0;
}

/* Best first. */
static void sort(search *s) {
    candidate *heap = s->heap;
    if (s->count < s->room) make_heap(heap, s->count);
    for (int32_t end = s->count - 1; end > 0; end--) {
        const int32_t confidence = heap[end].confidence, place = heap[end].place;
        heap[end].confidence = heap[0].confidence, heap[end].place = heap[0].place;
        sink(heap, end, 0, confidence, place);
    }
}

void pvc_find_boxes(const pvc_head *head, const void *const outputs[], pvc_detect_answer *answer) {
    pvc_detection *boxes = pvc_boxes(answer);
    search s = {head, outputs, (candidate *)pvc_tracked(answer), 0, CANDIDATES_PER_BOX * head->most, 1, {INT32_MAX, 0}};
    for (int32_t pass = 0; pass < PASSES && s.left_out && answer->count < head->most; pass++) {
        s.count = s.left_out = 0;
        for (int32_t number = 0; number < head->levels; number++)
            scan(&s, (const pvc_level *)(head + 1) + number, number);
        sort(&s);
        int32_t taken = 0;
        for (; taken < s.count && answer->count < head->most; taken++) {
            pvc_detection *found = &boxes[answer->count];
            decode(&s, &s.heap[taken], found);
            found->id = found->confidence + 1;
            if (found->box.width > 0 && found->box.height > 0 && !is_suppressed(head, boxes, answer->count, found))
                answer->count++;
            s.last.confidence = s.heap[taken].confidence, s.last.place = s.heap[taken].place;
        }
        answer->is_crowded = s.left_out || taken < s.count;
    }
}
