/* Labelled points from a FOMO grid, whose class 0 is the background. */
#ifndef PVC_GRID_H
#define PVC_GRID_H

#include "pvc_classify.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_MOST_POINTS 32

/* Touching cells of one class are one object, with its best cell's confidence. Gives the number of
 * points, best first. Where there are more than `capacity`, the weakest are dropped. */
int32_t pvc_find_points(const pvc_decoding *spec, const void *output, pvc_point *points,
                        int32_t capacity);

typedef struct {
    int32_t count;
    pvc_point points[PVC_MOST_POINTS];
} pvc_grid_answer;

void pvc_grid_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
