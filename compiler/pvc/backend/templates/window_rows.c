/* The rows under a window that slides down an image. */

typedef struct { int32_t height, top, step, gap, rows; } Window;
typedef const int8_t *MAY_ALIAS RowPointer;

/* Lists those inside the image, and returns their count. `skipped` counts those above it. */
INLINE int window_rows(const Call *call, const Address *in, const Window *window, RowPointer *rows,
                       int *skipped) {
    int count = 0, y = call->index * window->step - window->top;
    *skipped = 0;
    for (int tap = 0; tap < window->rows && y < window->height; tap++, y += window->gap) {
        if (y < 0) ++*skipped;
        else rows[count++] = row_at(call, in, y);
    }
    return count;
}
