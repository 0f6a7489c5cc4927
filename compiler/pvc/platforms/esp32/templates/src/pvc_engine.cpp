// The model's memory, and its run on both cores. Made by pvc.
#include <stdio.h>
#include <string.h>

#include <atomic>

#include "esp_heap_caps.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "pvc_firmware.h"

pvc_model pvc_described;
pvc_tensor pvc_tensors[] = PVC_TENSORS;

namespace {

// Without MALLOC_CAP_8BIT, internal memory may be instruction RAM, which faults on bytes.
const uint32_t INTERNAL_RAM = MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT;
const uint32_t EXTERNAL_RAM = MALLOC_CAP_SPIRAM | MALLOC_CAP_8BIT;
const size_t ALIGNMENT = 16;

void *blocks[PVC_BLOCKS];
int cores = 1;

const char *allocate_blocks() {
    static const struct {
        int index;
        bool external;
    } largest_first[] = PVC_BLOCK_ORDER;
    for (const auto &block : largest_first) {
#if PVC_STREAMS
        if (block.index == PVC_INPUT_BLOCK) continue;
#endif
        const size_t bytes = PVC_MODEL(block_bytes)[block.index];
        const uint32_t kind = block.external ? EXTERNAL_RAM : INTERNAL_RAM;
        blocks[block.index] = heap_caps_aligned_alloc(ALIGNMENT, bytes, kind);
        if (blocks[block.index]) continue;
        static char error[160];
        snprintf(error, sizeof error,
                 "memory: the model wants %u bytes of %s in one piece, and the largest free is %u; "
                 "build it with a lower --ram",
                 (unsigned)bytes, block.external ? "PSRAM" : "internal RAM",
                 (unsigned)heap_caps_get_largest_free_block(kind));
        return error;
    }
    return NULL;
}

#if PVC_STREAMS
const pvc_frame *streamed;

// Without a frame, the rows are the rig's or, before it has written any, the self-test's.
void read_rows(void *, uint8_t *to, int first, int count) {
    const pvc_preprocessing *spec = &PVC_MODEL(preprocessing);
    const uint32_t row_bytes = spec->width * spec->channels;
    const uint8_t *whole = (const uint8_t *)blocks[PVC_INPUT_BLOCK];
    if (streamed)
        pvc_preprocess_rows(spec, streamed, first, count, to);
    else if (whole)
        memcpy(to, whole + first * row_bytes, count * row_bytes);
    else
        pvc_test_bytes(to, first * row_bytes, count * row_bytes, 0);
}

uint8_t *tensor_for_rig(void *const[], int32_t index, uint32_t *bytes) {
    void *&whole = blocks[PVC_INPUT_BLOCK];
    const size_t size = PVC_MODEL(block_bytes)[PVC_INPUT_BLOCK];
    if (!whole) whole = heap_caps_aligned_alloc(ALIGNMENT, size, EXTERNAL_RAM);
    uint8_t *tensor = pvc_described.tensor(blocks, index, bytes);
    if (!tensor) *bytes = 0;
    return tensor;
}
#endif

#if PVC_CORES == 2
const BaseType_t HELPER_CORE = 0;  // the frame loop has core 1
const UBaseType_t HELPER_PRIORITY = 2;
const uint32_t SPINS_BEFORE_YIELDING = 1024;
const uint32_t REST_EVERY_US = 1000000;

SemaphoreHandle_t work;
void *helper_scratch;
std::atomic<uint32_t> arrivals[2];

// The watchdog reboots the board unless core 0's idle task runs within five seconds.
void rest_if_due() {
    static uint32_t rested;
    if (pvc_microseconds() - rested < REST_EVERY_US) return;
    vTaskDelay(2);
    rested = pvc_microseconds();
}

// The cores meet too often to sleep each time, so the first to arrive spins.
template <int side>
void meet(void *) {
    const uint32_t count = arrivals[side].load(std::memory_order_relaxed) + 1;
    arrivals[side].store(count, std::memory_order_release);
    for (;; taskYIELD()) {
        if (side == 1) rest_if_due();
        for (uint32_t spin = 0; spin < SPINS_BEFORE_YIELDING; spin++)
            if ((int32_t)(arrivals[1 - side].load(std::memory_order_acquire) - count) >= 0) return;
    }
}

template <int side>
void run_half(void *scratch) {
#if PVC_STREAMS
    PVC_MODEL(run_rows_core)(blocks, read_rows, NULL, scratch, side, meet<side>, NULL);
#else
    PVC_MODEL(run_core)(blocks, scratch, side, meet<side>, NULL);
#endif
    meet<side>(NULL);
}

void help(void *) {
    for (;;)
        if (xSemaphoreTake(work, portMAX_DELAY)) run_half<1>(helper_scratch);
}

// Without the memory for it, the model runs on one core, and the boot line says so.
void start_helper() {
    helper_scratch = heap_caps_aligned_alloc(ALIGNMENT, PVC_HELPER_SCRATCH_BYTES, INTERNAL_RAM);
    work = xSemaphoreCreateBinary();
    if (helper_scratch && work &&
        xTaskCreatePinnedToCore(help, "pvc model", PVC_HELPER_STACK_BYTES, NULL, HELPER_PRIORITY,
                                NULL, HELPER_CORE) == pdPASS)
        cores = 2;
    else
        heap_caps_free(helper_scratch);
}
#endif

void run() {
#if PVC_CORES == 2
    if (cores == 2) {
        xSemaphoreGive(work);
        return run_half<0>(NULL);
    }
#endif
#if PVC_STREAMS
    PVC_MODEL(run_rows)(blocks, read_rows, NULL);
#else
    PVC_MODEL(run)(blocks);
#endif
}

}  // namespace

const char *pvc_engine_start() {
    if (const char *error = allocate_blocks()) return error;
    PVC_MODEL(describe)(&pvc_described, blocks, PVC_MODEL(weights));
    for (int32_t index = 0; index < PVC_INPUTS + PVC_OUTPUTS; index++)
        pvc_tensors[index].bytes = pvc_described.tensor(blocks, index, &pvc_tensors[index].size);
#if PVC_CORES == 2
    start_helper();
#endif
    return NULL;
}

pvc_model pvc_engine_for_rig() {
    pvc_model model = pvc_described;
#if PVC_STREAMS
    model.tensor = tensor_for_rig;
#endif
    return model;
}

uint32_t pvc_engine_run(const pvc_frame *frame) {
#if PVC_STREAMS
    streamed = frame;
#else
    (void)frame;
#endif
    const uint32_t start = pvc_microseconds();
    run();
    return pvc_microseconds() - start;
}

int pvc_engine_cores() { return cores; }

uint32_t pvc_free_ram() { return (uint32_t)heap_caps_get_minimum_free_size(INTERNAL_RAM); }
