/* From a model's output bytes to an answer: a label, or labelled points; and the vote over time. */
#ifndef PVC_DECODE_H
#define PVC_DECODE_H

#include <stdint.h>

#include "pvc_image.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_UNKNOWN (-1)  /* in place of a label's index */
#define PVC_CERTAIN 10000 /* a probability of 1 */
#define PVC_MOST_POINTS 32

enum {
    PVC_PROBABILITIES, /* `table` gives each byte's probability */
    PVC_LOGITS,        /* `table` gives 65,535 * exp(-steps below the largest) */
    PVC_BINARY,        /* one byte, and `table` gives the probability of the second label */
    PVC_INDEPENDENT    /* `table` gives each label's own probability, whatever the others' are */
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

typedef struct {
    int32_t label;      /* never 0, which is the background */
    int32_t confidence; /* of its best cell */
    int32_t x, y;       /* the centre of its box, in the input's pixels */
    pvc_box box;
} pvc_point;

void pvc_classify(const pvc_decoding *spec, const void *output, pvc_class *result);

/* One label of a multilabel model. `vote` is the label if it is present, or else PVC_UNKNOWN. */
void pvc_classify_label(const pvc_decoding *spec, const void *output, int32_t label,
                        pvc_class *result);

/* Decode a FOMO grid: touching cells of one class are one object. Gives the number of points,
 * best first. Where there are more than `capacity`, the weakest are dropped. */
int32_t pvc_find_points(const pvc_decoding *spec, const void *output, pvc_point *points,
                        int32_t capacity);

/* The majority vote over the last `window` frames, in constant time a frame. A tie keeps the
 * current answer. The caller owns `state`, an array of this many words. */
#define PVC_SMOOTHER_WORDS(classes, window) (6 + 3 * ((classes) + 1) + 2 * (window))
void pvc_smoother_start(uint16_t *state, int32_t classes, int32_t window);
int32_t pvc_smoother_vote(uint16_t *state, int32_t vote);

#ifdef __cplusplus
}
#endif
#endif
