/* A class for each pixel, and each class's share of the frame and its centre. */
#ifndef PVC_SEGMENT_H
#define PVC_SEGMENT_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_SKETCH_SIDE 24

typedef struct {
    int32_t rows, columns, channels; /* with one channel, class 1 is from `least` on */
    int32_t sign;                    /* 128 for int8 and 0 for uint8 */
    int32_t least;
    int32_t has_classes; /* each byte is a class already, as a float model's are made */
    int32_t input_width, input_height; /* what the mask covers */
} pvc_mask;

/* The class in one place of the model's output. */
int32_t pvc_class_at(const pvc_mask *mask, const void *output, int32_t column, int32_t row);

typedef struct {
    int32_t share;     /* of what the model sees of the frame, 0 to PVC_CERTAIN */
    int32_t pixels;    /* of the mask; without any, the class has no centre */
    int32_t x, y;      /* its centre, in the frame's pixels */
} pvc_area;

/* An area for each label follows it. */
typedef struct {
    int32_t is_decoded;
    pvc_box part; /* of the mask that shows the frame, which leaves out a letterbox's bars */
    uint8_t sketch[PVC_SKETCH_SIDE][PVC_SKETCH_SIDE]; /* classes at even steps over that part */
} pvc_segment_answer;

static inline pvc_area *pvc_areas(const pvc_segment_answer *answer) {
    return (pvc_area *)(uintptr_t)(answer + 1);
}

void pvc_segment_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
