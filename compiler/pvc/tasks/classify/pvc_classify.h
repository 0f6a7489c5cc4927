/* One label for each frame, and the majority vote over time. */
#ifndef PVC_CLASSIFY_H
#define PVC_CLASSIFY_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PVC_PROBABILITIES, /* `table` gives each byte's probability */
    PVC_LOGITS,        /* `table` gives 65,535 * exp(-steps below the largest) */
    PVC_BINARY,        /* one byte, and `table` gives the probability of the second label */
    PVC_WORDS          /* for a float model: uint32 probabilities, where PVC_CERTAIN << 16 is 1 */
};

typedef struct {
    int32_t kind;
    int32_t classes;
    int32_t sign;      /* 128 for int8 and 0 for uint8: `byte ^ sign` is the index into `table` */
    int32_t threshold; /* the least confidence that counts */
    int32_t rows, columns;             /* of a grid; a classifier has one cell */
    int32_t input_width, input_height; /* what the grid covers */
    uint16_t table[256];
} pvc_decoding;

typedef struct {
    int32_t label;      /* the likeliest; the first of equals */
    int32_t confidence; /* its probability, 0 to PVC_CERTAIN */
    int32_t vote;       /* the label, or PVC_UNKNOWN below the threshold */
} pvc_class;

void pvc_classify(const pvc_decoding *spec, const void *output, pvc_class *result);

/* The majority vote over the last `window` frames, in constant time a frame. A tie keeps the
 * current answer. The caller owns `state`, an array of this many words. */
#define PVC_SMOOTHER_WORDS(classes, window) (6 + 3 * ((classes) + 1) + 2 * (window))
void pvc_smoother_start(uint16_t *state, int32_t classes, int32_t window);
int32_t pvc_smoother_vote(uint16_t *state, int32_t vote);

typedef struct {
    pvc_class found;
    int32_t smoothed; /* a label, or PVC_UNKNOWN */
} pvc_classify_answer;

void pvc_classify_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
