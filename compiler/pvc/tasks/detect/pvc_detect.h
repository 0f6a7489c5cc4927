/* Boxes from a detector's last convolutions, and a tracker that follows them over time. */
#ifndef PVC_DETECT_H
#define PVC_DETECT_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int32_t id;         /* a tracked object's number, from 1; 0 for a frame's own box */
    int32_t label;
    int32_t confidence; /* 0 to PVC_CERTAIN */
    pvc_box box;        /* in the frame's pixels */
} pvc_detection;

/* Two lists of `most` objects follow it. The second has room to sort the candidates in. */
typedef struct {
    int32_t most;
    int32_t count, tracked_count;
    int32_t is_crowded; /* the search stopped at a limit, so weaker objects may be missing */
} pvc_detect_answer;

/* This frame's own boxes, best first. */
static inline pvc_detection *pvc_boxes(const pvc_detect_answer *answer) {
    return (pvc_detection *)(uintptr_t)(answer + 1);
}

/* The objects that most of the last frames had, oldest first. */
static inline pvc_detection *pvc_tracked(const pvc_detect_answer *answer) {
    return pvc_boxes(answer) + answer->most;
}

void pvc_detect_task(pvc_task *task);

/* The rest is for the task's own files. Reals are in 65,536ths unless said otherwise. */

enum { PVC_LINEAR, PVC_SIGMOID, PVC_SIGMOID_SQUARED, PVC_EXP, PVC_SOFTMAX, PVC_EXPECTATION };

/* Where one number of every candidate lies. It is `curve((stored - zero) * slope + shift)`. */
typedef struct {
    int32_t output; /* -1 for an objectness that the model lacks */
    int32_t first, cell_step, anchor_step;
    int32_t count, step; /* of the classes, or of an expectation's bins */
    int32_t sign;        /* 128 for int8 and 0 for uint8; -1 for floats, which come as reals */
    int32_t zero, slope, shift; /* the slope is in 2^-20 */
    int32_t curve;
    int32_t least; /* stored values below this cannot reach the threshold */
} pvc_field;

/* A box's number is `base + gain * field`, and its cell's place. These are 4,096ths of a pixel. */
typedef struct {
    int32_t base[4], gain[4];
} pvc_prior;

/* One grid of candidates. */
typedef struct {
    int32_t rows, columns, anchors;
    int32_t stride[2];                /* across and down, in 4,096ths of a pixel */
    int32_t first_prior, prior_count; /* the candidates take them in turn */
    pvc_field box[4], objectness, scores;
} pvc_level;

/* The words of NAME_decoding: this, then the levels, then the priors. */
typedef struct {
    int32_t levels;
    int32_t background; /* 1 if the first score is that of no object */
    int32_t corners;    /* a box is its left, top, right and bottom; or else its centre and size */
    int32_t geometric;  /* the confidence is objectness^0.6 * score^0.4, and not their product */
    int32_t threshold, overlap; /* 0 to PVC_CERTAIN */
    int32_t any_label;          /* boxes suppress those of other labels too */
    int32_t blends;             /* a box is the weighted mean of those that it suppresses */
    int32_t most;
} pvc_head;

/* Fills in the answer's own boxes, in 16ths of the input's pixels. */
void pvc_find_boxes(const pvc_head *head, const void *const outputs[], pvc_detect_answer *answer);

void pvc_tracker_start(uint16_t *state);
void pvc_tracker_follow(uint16_t *state, int32_t window, pvc_detect_answer *answer);

#ifdef __cplusplus
}
#endif
#endif
