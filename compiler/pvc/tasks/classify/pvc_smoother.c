/* The candidates are kept sorted by their votes, so the leader is always the first. A count only
 * ever changes by one, and one swap with the edge of its run of equals keeps the order.
 * Candidate 0 is "unknown", and label N is candidate N + 1.
 */
#include "pvc_classify.h"

enum { CANDIDATES, WINDOW, FILLED, NEXT, ANSWER, HEADER };

typedef struct {
    uint16_t *votes;   /* by candidate */
    uint16_t *place;   /* by candidate: its index in `order` */
    uint16_t *order;   /* candidates, most votes first */
    uint16_t *above;   /* by number of votes: how many candidates have more */
    uint16_t *history; /* a ring of the window's votes */
} tally;

static void open_tally(tally *t, uint16_t *state) {
    t->votes = state + HEADER;
    t->place = t->votes + state[CANDIDATES];
    t->order = t->place + state[CANDIDATES];
    t->above = t->order + state[CANDIDATES];
    t->history = t->above + state[WINDOW] + 1;
}

static void move(const tally *t, uint16_t candidate, uint16_t place) {
    uint16_t displaced = t->order[place];
    t->order[t->place[candidate]] = displaced;
    t->place[displaced] = t->place[candidate];
    t->order[place] = candidate;
    t->place[candidate] = place;
}

void pvc_smoother_start(uint16_t *state, int32_t classes, int32_t window) {
    tally t;
    for (int32_t i = 0; i < PVC_SMOOTHER_WORDS(classes, window); i++) state[i] = 0;
    state[CANDIDATES] = (uint16_t)(classes + 1);
    state[WINDOW] = (uint16_t)window;
    open_tally(&t, state);
    for (int32_t i = 0; i <= classes; i++) t.place[i] = t.order[i] = (uint16_t)i;
}

int32_t pvc_smoother_vote(uint16_t *state, int32_t vote) {
    tally t;
    open_tally(&t, state);
    uint16_t newest = (uint16_t)(vote >= 0 && vote + 1 < state[CANDIDATES] ? vote + 1 : 0);
    if (state[FILLED] == state[WINDOW]) {
        uint16_t oldest = t.history[state[NEXT]];
        move(&t, oldest, --t.above[--t.votes[oldest]]);
    } else {
        state[FILLED]++;
    }
    move(&t, newest, t.above[t.votes[newest]++]++);
    t.history[state[NEXT]] = newest;
    if (++state[NEXT] == state[WINDOW]) state[NEXT] = 0;

    uint16_t most = t.votes[t.order[0]];
    if (t.votes[state[ANSWER]] < most)
        state[ANSWER] = t.votes[newest] == most ? newest : t.order[0];
    return state[ANSWER] - 1;
}
