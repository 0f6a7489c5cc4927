/* Follows boxes from frame to frame. An object is reported while most of the window has seen it. */
#include "pvc_detect.h"

/* The state is these two words and then the tracks, oldest first. */
enum { COUNT, LAST_ID, HEADER_WORDS };
/* A track's words. Its speed is of its centre, in half pixels a frame. Its last words have a bit
 * for each frame of the window, the newest lowest. */
enum { ID, LABEL, CONFIDENCE, X, Y, WIDTH, HEIGHT, SPEED_X, SPEED_Y, MISSED, SIGHTINGS, SEEN };
/* Distances, where 256 is a box's own size. Near pairs go first, so neighbours keep their numbers. */
enum { NEAR = 64, FAR = 320, TRACKS_PER_BOX = 2 };

static int32_t absolute(int32_t value) { return value < 0 ? -value : value; }

/* How far a box is from where a track should be by now, along the axis `down`. */
static int32_t apart(const uint16_t *track, int32_t down, int32_t start, int32_t length) {
    const int32_t own = track[WIDTH + down];
    const int32_t expected = 2 * track[X + down] + own + (int16_t)track[SPEED_X + down] * track[MISSED];
    const int32_t off = absolute(2 * start + length - expected) + absolute(length - own);
    return off >= 2 * (length + own) ? FAR : off * 256 / (length + own);
}

static uint16_t *nearest(uint16_t *state, int32_t words, const pvc_detection *box, int32_t reach) {
    uint16_t *found = 0, *track = state + HEADER_WORDS;
    for (int32_t i = 0; i < state[COUNT]; i++, track += words) {
        if (!track[MISSED] || track[LABEL] != box->label) continue;
        int32_t distance = apart(track, 0, box->box.x, box->box.width);
        if (distance < reach) distance += apart(track, 1, box->box.y, box->box.height);
        if (distance < reach) found = track, reach = distance;
    }
    return found;
}

static void move(uint16_t *track, int32_t down, int32_t start, int32_t length) {
    if (track[MISSED]) {
        const int32_t speed = (2 * (start - track[X + down]) + length - track[WIDTH + down]) / track[MISSED];
        track[SPEED_X + down] = (uint16_t)(track[SIGHTINGS] > 1 ? (speed + (int16_t)track[SPEED_X + down]) / 2 : speed);
    }
    track[X + down] = (uint16_t)start, track[WIDTH + down] = (uint16_t)length;
}

static void sight(uint16_t *track, pvc_detection *box) {
    move(track, 0, box->box.x, box->box.width);
    move(track, 1, box->box.y, box->box.height);
    track[LABEL] = (uint16_t)box->label, track[CONFIDENCE] = (uint16_t)box->confidence;
    track[MISSED] = 0;
    track[SEEN] |= 1, track[SIGHTINGS]++;
    box->id = 1; /* taken */
}

/* Start a new frame, and drop the tracks that the window has left behind. */
static void age(uint16_t *state, int32_t words, int32_t window) {
    uint16_t *track = state + HEADER_WORDS, *kept = track;
    for (int32_t left = state[COUNT]; left > 0; left--, track += words) {
        const int32_t oldest = track[SEEN + (window - 1) / 16] >> (window - 1) % 16 & 1;
        if (track[MISSED]++ >= window) {
            state[COUNT]--;
            continue;
        }
        track[SIGHTINGS] = (uint16_t)(track[SIGHTINGS] - oldest);
        for (int32_t i = words - 1; i >= SEEN; i--)
            track[i] = (uint16_t)(track[i] << 1 | (i > SEEN ? track[i - 1] >> 15 : 0));
        for (int32_t i = 0; i < words && kept != track; i++) ((volatile uint16_t *)kept)[i] = track[i];
        kept += words;
    }
}

static void report(uint16_t *state, int32_t words, int32_t window, pvc_detect_answer *answer) {
    uint16_t *track = state + HEADER_WORDS;
    answer->tracked_count = 0;
    for (int32_t i = 0; i < state[COUNT]; i++, track += words) {
        if (2 * track[SIGHTINGS] <= window) continue;
        if (!track[ID]) track[ID] = state[LAST_ID] = (uint16_t)(state[LAST_ID] % UINT16_MAX + 1);
        pvc_detection *object = &pvc_tracked(answer)[answer->tracked_count++];
        object->id = track[ID], object->label = track[LABEL], object->confidence = track[CONFIDENCE];
        object->box.x = track[X], object->box.width = track[WIDTH];
        object->box.y = track[Y], object->box.height = track[HEIGHT];
    }
}

void pvc_tracker_start(uint16_t *state) { state[COUNT] = state[LAST_ID] = 0; }

void pvc_tracker_follow(uint16_t *state, int32_t window, pvc_detect_answer *answer) {
    const int32_t words = SEEN + (window + 15) / 16;
    pvc_detection *const boxes = pvc_boxes(answer), *const end = boxes + answer->count;
    age(state, words, window);
    for (int32_t reach = NEAR; reach <= FAR; reach += FAR - NEAR)
        for (pvc_detection *box = boxes; box != end; box++) {
            uint16_t *track = box->id ? 0 : nearest(state, words, box, reach);
            if (track) sight(track, box);
        }
    for (pvc_detection *box = boxes; box != end; box++) {
        if (!box->id && state[COUNT] < TRACKS_PER_BOX * answer->most) {
            uint16_t *track = state + HEADER_WORDS + words * state[COUNT]++;
            for (int32_t i = 0; i < words; i++) ((volatile uint16_t *)track)[i] = 0;
            sight(track, box);
        }
        box->id = 0;
    }
    report(state, words, window, answer);
}
